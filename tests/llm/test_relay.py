"""A tool's OpenAI client, in each API that it may use, on each API that a model may speak."""

import asyncio
import json
from contextlib import asynccontextmanager

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from perdure.llm.client import Models
from perdure.llm.relay.asking import complete, prompt_for
from perdure.llm.relay.reading import read_request
from perdure.llm.relay.replies import error_reply, reply_with
from perdure.llm.requests import Request
from perdure.spec.app import App
from perdure.spec.errors import Fault
from perdure.testing import Call, Chunks, Say, tool_context
from perdure.tools.openai_clients import async_client
from tests.llm.test_conformance import APIS, adapter, exhaust
from tests.support import delta

USER = [{"role": "user", "content": "Go."}]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"], "additionalProperties": False}
FUNCTION = {"name": "find", "description": "Find.", "parameters": SCHEMA, "strict": True}
PICTURE = "data:image/png;base64,AAAA"


class Verdict(BaseModel):
    ok: bool


@asynccontextmanager
async def client_of(model, **settings):
    models = Models()
    app = App.model_validate(
        {"name": "a", "models": {"default": {"model": "m", "base_url": model.url, "api_key": "k"} | settings}}
    )

    async def serve(path, body):
        try:
            asked = read_request(path, body)
            request = Request(prompt_for("a", asked), relayed=asked, cache_key="c")
            return reply_with(await complete(models, app, "default", request), asked)
        except Fault as fault:
            return error_reply(fault)

    try:
        yield async_client(serve, asyncio.get_running_loop())
    finally:
        await models.close()


def hold_to_sdk_types(model, api):
    path, kind = APIS[api]
    for sent_to, body in model.received:
        assert sent_to == path and body["model"] == "m"
        exhaust(adapter(kind).validate_python(body))


@pytest.mark.parametrize("api", APIS)
async def test_a_chat_completion_with_a_tool_call(model, api):
    model.script(Call("find", id="A1"), "Found it.")
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": [picture]}]
    options = {"model": "any", "tools": [{"type": "function", "function": FUNCTION}], "max_tokens": 77, "top_p": 0.5}
    async with client_of(model, api=api, max_completion_tokens=9) as client:
        choice = {"type": "function", "function": {"name": "find"}}
        raw = await client.chat.completions.with_raw_response.create(messages=messages, tool_choice=choice, **options)
        asked = ChatCompletion.model_validate_json(raw.content).choices[0]
        (call,) = asked.message.tool_calls
        assert (asked.finish_reason, call.function.arguments) == ("tool_calls", '{"id":"A1"}')
        messages += [
            asked.message,
            {"role": "tool", "tool_call_id": call.id, "content": [{"type": "text", "text": "7"}]},
        ]
        async with client.chat.completions.stream(messages=messages, **options) as stream:
            final = await stream.get_final_completion()
    assert final.choices[0].message.content == "Found it." and final.usage.completion_tokens == 2
    hold_to_sdk_types(model, api)
    sent = model.received[0][1]
    assert [value for name, value in sent.items() if name.startswith("max_")] == [77] and sent["top_p"] == 0.5
    assert "find" in json.dumps(sent["tool_choice"]) and "AAAA" in json.dumps(sent)
    assert model.requests[1]["messages"][-1]["content"] == "7"


@pytest.mark.parametrize("api", APIS)
async def test_a_response_with_a_tool_call(model, api):
    model.script(Call("find", id="A1"), "Found it.")
    options = {"model": "any", "instructions": "Help.", "tools": [{"type": "function", **FUNCTION}]}
    items = [{"role": "user", "content": [{"type": "input_image", "image_url": PICTURE, "detail": "low"}]}]
    async with client_of(model, api=api) as client:
        async with client.responses.stream(input=items, tool_choice="required", **options) as stream:
            (call,) = (await stream.get_final_response()).output
        assert (call.name, call.parsed_arguments) == ("find", {"id": "A1"})
        said = call.model_dump(exclude={"parsed_arguments"}, exclude_none=True)
        items += [said, {"type": "function_call_output", "call_id": call.call_id, "output": "7"}]
        raw = await client.responses.with_raw_response.create(input=items, **options)
    assert Response.model_validate_json(raw.content).output_text == "Found it."
    hold_to_sdk_types(model, api)
    assert [message["role"] for message in model.requests[1]["messages"]] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("api", APIS)
async def test_structured_output(model, api):
    model.respond = lambda request: '{"ok": true}'
    async with client_of(model, api=api) as client:
        chat = await client.chat.completions.parse(model="any", messages=USER, response_format=Verdict)
        response = await client.responses.parse(model="any", input="Go.", text_format=Verdict)
    assert chat.choices[0].message.parsed == response.output_parsed == Verdict(ok=True)
    hold_to_sdk_types(model, api)
    assert all('"ok": {' in json.dumps(body) for _, body in model.received)


@pytest.mark.parametrize("move", ["Some words.", Call("find", id="A1"), Chunks([delta(refusal="No."), delta("stop")])])
async def test_each_event_of_a_streamed_response_has_its_type(model, move):
    model.script(move)
    async with client_of(model) as client:
        events = [event async for event in await client.responses.create(model="any", input="Go.", stream=True)]
    kind = TypeAdapter(ResponseStreamEvent)
    assert [kind.validate_python(event.to_dict()).type for event in events][-1] == "response.completed"


async def test_reasoning_goes_back_to_the_model_that_made_it(model):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "find", "arguments": "{}"}
    ended = {"type": "response.completed", "response": {"status": "completed", "output": [thought, call]}}
    model.script(Chunks([ended]), "Done.")
    async with client_of(model, api="responses") as client:
        first = await client.responses.create(model="any", input=USER)
        result = {"type": "function_call_output", "call_id": "c1", "output": "7"}
        await client.responses.create(model="any", input=[*USER, *first.output, result])
    assert model.received[1][1]["input"][1:] == [thought, call, result] and not model.received[1][1]["store"]


@pytest.mark.parametrize(
    ("move", "told"),
    [
        (Say("Cut", finish_reason="length"), ("length", "Cut", None)),
        (Say("", finish_reason="content_filter"), ("content_filter", "", None)),
        (Chunks([delta(refusal="No."), delta("stop")]), ("stop", "", "No.")),
        (Say(""), ("stop", "", None)),
        (Say(" a </think> b"), ("stop", " a </think> b", None)),
    ],
)
async def test_an_answer_comes_as_it_was_given(model, move, told):
    model.script(move)
    async with client_of(model) as client:
        (choice,) = (await client.chat.completions.create(model="any", messages=USER)).choices
    assert (choice.finish_reason, choice.message.content, choice.message.refusal) == told


@pytest.mark.parametrize(
    ("api", "call", "named"),
    [
        ("chat", lambda c: c.embeddings.create(model="any", input="a"), "/v1/embeddings"),
        ("chat", lambda c: c.chat.completions.create(model="any", messages=USER, n=2), "`n`"),
        ("chat", lambda c: c.chat.completions.create(model="any", messages=[]), "no messages"),
        ("chat", lambda c: c.responses.create(model="any", input="a", previous_response_id="r"), "previous_response"),
        ("chat", lambda c: c.responses.create(model="any", input="a", tools=[{"type": "web_search"}]), "web_search"),
        ("chat", lambda c: c.responses.create(model="any", input="a", truncation="auto"), "truncation"),
        ("responses", lambda c: c.chat.completions.create(model="any", messages=USER, stop=["x"]), "stop"),
        ("anthropic", lambda c: c.chat.completions.create(model="any", messages=USER, seed=1), "seed"),
        ("anthropic", lambda c: c.chat.completions.create(model="any", messages=USER, tool_choice="x"), "malformed"),
    ],
)
async def test_what_cannot_be_served_is_refused_by_name(model, api, call, named):
    async with client_of(model, api=api) as client:
        with pytest.raises(openai.BadRequestError, match=named):
            await call(client)
    assert model.requests == []


async def test_an_option_chooses_the_api_where_the_app_does_not(model):
    model.respond = lambda request: "Done."
    async with client_of(model) as client:
        await client.responses.create(model="any", input="a", truncation="auto")
        await client.responses.create(model="any", input="a")
    assert [path for path, _ in model.received] == ["/v1/responses", "/v1/chat/completions"]


def test_a_unit_test_reaches_no_model_unless_it_is_given_one(model, monkeypatch):
    for name, value in model.environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(openai.BadRequestError, match="ScriptedModel"):
        tool_context().openai().chat.completions.create(model="any", messages=USER)
    assert model.requests == []


NAMES = st.sampled_from(
    ["role", "content", "type", "text", "tools", "function", "name", "input", "messages", "user", "tool", "assistant"]
)
VALUES = st.recursive(
    st.none() | st.integers() | NAMES, lambda v: st.lists(v, max_size=2) | st.dictionaries(NAMES, v, max_size=3)
)


@given(st.sampled_from(["/v1/chat/completions", "/v1/responses"]), VALUES, VALUES)
def test_any_body_is_read_or_refused(path, messages, tools):
    body = json.dumps({"messages": messages, "input": messages, "tools": tools}).encode()
    try:
        assert read_request(path, body).messages
    except Fault as fault:
        assert fault.code == "bad_input"


@given(st.text(), st.text(), st.floats(0, 2), st.floats(0, 2))
def test_requests_share_a_fingerprint_only_if_they_ask_the_same(text, other_text, heat, other_heat):
    def fingerprint(**body):
        return read_request("/v1/responses", json.dumps(body).encode()).fingerprint

    one = fingerprint(input=text, temperature=heat)
    assert one == fingerprint(temperature=heat, stream=True, input=text)
    assert (one == fingerprint(input=other_text, temperature=other_heat)) == ((text, heat) == (other_text, other_heat))
