"""What a worker does about a server that turns a request down, and what it learns from that."""

import asyncio
import json
import logging

import pytest

from perdure.llm.client import Models
from perdure.llm.prompt import Prompt
from perdure.llm.requests import Request
from perdure.spec.app import App
from perdure.spec.data.messages import Message
from perdure.spec.errors import Fault
from perdure.testing import Call, Chunks, Refuse
from tests.support import as_role, delta, fragment, fresh

SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}}, "required": ["a"]}
TOOL = {"type": "function", "function": {"name": "get", "description": "Get.", "parameters": {"type": "object"}}}


def history(turns, size=600):
    kinds = (("user", "input"), ("assistant", "reply"))
    return [Message(*kind, content=f"{n} " + "x" * size, run_id=str(n)) for n in range(turns) for kind in kinds]


def ask(model, times=1, earlier=(), settings=None, tenants="tt", **fields):
    """Asks in one worker, and gives the last answer."""
    own = {"model": "m", "base_url": model.url, "retries": 0}
    app = App(name="a", models={"default": own | (settings or {}), "big": own | {"model": "big"}})

    async def asking():
        models = Models()
        try:
            for tenant in tenants[:times]:
                prompt = Prompt("r", "Help.", "", earlier, [Message("user", "input", content="hi")], **fields)
                answer = await models.ask(app, "default", Request(prompt, tenant=tenant, cache_key=tenant))
            return answer
        finally:
            await models.close()

    return asyncio.run(asking())


def paths(model):
    return [path.rpartition("/")[2] for path, _ in model.received]


def size(request):
    return len(json.dumps(request["messages"]))


@pytest.mark.parametrize(
    "refusal",
    [
        Refuse(
            400, "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
        ),
        Refuse(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ],
)
def test_it_switches_to_responses_when_told_and_stays_there(model, refusal):
    model.script(refusal, "One.", "Two.")
    assert ask(model, 2, tools=[TOOL], settings={"extra_body": {"reasoning_effort": "low"}}).text == "Two."
    assert paths(model) == ["completions", "responses", "responses"]
    assert model.received[1][1]["reasoning"] == {"effort": "low"}
    model.script(refusal)
    with pytest.raises(Fault, match="v1/responses"):
        ask(model, settings={"api": "chat"})


@pytest.mark.parametrize(
    ("api", "said", "option"),
    [
        ("chat", 'Invalid JSON payload received. Unknown name "prompt_cache_key"', "prompt_cache_key"),
        ("chat", "Extra inputs are not permitted", "prompt_cache_key"),
        ("chat", "This response_format type is unavailable now", "response_format"),
        ("responses", "prompt_cache_breakpoint is not supported on this model", "prompt_cache_breakpoint"),
        ("responses", "Encrypted content is not supported with this model.", "include"),
        ("anthropic", "output_config.format: not supported by this model", "output_config"),
    ],
)
def test_an_option_that_is_refused_is_left_out_from_then_on(model, api, said, option):
    model.script(Refuse(400, said), "{}", "{}")
    ask(model, 2, settings={"api": api}, schema=SCHEMA)
    assert [option in json.dumps(body) for _, body in model.received] == [True, False, False]


def test_another_400_is_not_repeated(model):
    model.script(Refuse(400, "Your credit balance is too low."))
    with pytest.raises(Fault, match="credit balance"):
        ask(model)
    assert len(model.requests) == 1


def test_a_grammar_never_keeps_a_local_model_from_its_tools(model):
    model.script(Call("get"))
    ask(model, tools=[TOOL], schema=SCHEMA)
    assert "response_format" not in model.requests[0]


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 4096 tokens. However, your messages resulted in 9000 tokens.",
        "prompt is too long: 9000 tokens > 4096 maximum",
        "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "Your input exceeds the context window of this model.",
    ],
)
def test_an_overflow_is_sent_again_smaller_and_the_next_request_fits_at_once(model, said):
    model.respond = lambda request: Refuse(400, said) if size(request) > 12_000 else "Fits."
    assert ask(model, 2, history(30)).text == "Fits."
    sizes = list(map(size, model.requests))
    assert sizes[0] > 12_000 >= sizes[-2] >= sizes[-1] > 5000


def test_an_overflow_that_cutting_does_not_cure_goes_to_the_fallback(model):
    model.respond = lambda request: "Big." if request["model"] == "big" else Refuse(400, "context_length_exceeded")
    assert ask(model, 1, history(30), {"fallback": "big"}).text == "Big."
    assert size(model.requests[-1]) == size(model.requests[0]) > size(model.requests[-2])
    with pytest.raises(Fault) as raised:
        ask(model, 1, history(30))
    assert raised.value.code == "prompt_too_long"


def counting(bytes_per_token):
    def respond(request):
        usage = {"prompt_tokens": int(size(request) / bytes_per_token), "completion_tokens": 1}
        return Chunks([delta("stop", content="Yes."), {"usage": usage}])

    return respond


def test_the_estimate_learns_from_reported_usage_for_that_tenant_alone(model):
    model.respond = counting(1.5)
    ask(model, 3, history(60), {"context_window": 10_000}, tenants="aab")
    first, second, other = (size(request) / 1.5 for request in model.requests)
    assert first == other > 10_000 > second > 6000


@pytest.mark.parametrize(("bytes_per_token", "warnings"), [(4.5, 0), (12, 1)])
def test_a_server_that_counts_far_too_few_tokens_is_warned_of(model, caplog, bytes_per_token, warnings):
    model.respond = counting(bytes_per_token)
    with caplog.at_level(logging.WARNING):
        ask(model, 2, history(30))
    assert caplog.text.count("probably cut the prompt") == warnings


def test_a_content_filter_is_told_as_such(model):
    filtered = Refuse(400, "The response was filtered due to the prompt triggering Azure's content management policy.")
    for move in (filtered, Chunks([delta("content_filter", content="Here is")])):
        model.script(move)
        with pytest.raises(Fault, match="content filter") as raised:
            ask(model)
        assert (raised.value.details, len(model.requests)) == ({"reason": "content_filter"}, 1)


def test_deepseek_gets_all_its_reasoning_back(app, model):
    model.script(
        Chunks([delta(reasoning_content=""), fragment("get_order", '{"order_id": "A"}'), delta("tool_calls")]),
        Chunks([delta(reasoning_content="It is found."), delta("stop", content="Here.")]),
        "Bye.",
    )
    app.say(name := fresh(), "Where?")
    app.say(name, "Thanks")
    said = [message for message in model.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in said] == ["", "It is found."]


def test_deepseek_gets_an_empty_reasoning_with_what_others_said(model):
    model.script(Refuse(400, "The `reasoning_content` in the thinking mode must be passed back to the API."), "A", "B")
    ask(model, 2, history(1), tools=[TOOL])
    assert [request["messages"][2].get("reasoning_content") for request in model.requests] == [None, "", ""]


def test_reasoning_that_the_server_no_longer_takes_is_left_out(app, model):
    item = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}
    said = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hello."}]}
    answer = Chunks([{"type": "response.completed", "response": {"status": "completed", "output": [item, said]}}])
    model.script(answer, Refuse(400, "The encrypted content for item rs could not be verified."), "Again.")
    assert app.say(name := fresh(), "Hi", **as_role("responses"))["reply"]["content"] == "Hello."
    assert app.say(name, "Hi", **as_role("responses"))["reply"]["content"] == "Again."
    assert ["sealed" in json.dumps(body) for _, body in model.received] == [False, True, False]
