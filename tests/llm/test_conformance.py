"""One suite for all three APIs. Each request is also held to the types of its maker's SDK."""

import base64
import io
import json
from collections.abc import Iterator
from functools import cache

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from PIL import Image
from pydantic import TypeAdapter

from perdure.testing import Call, Chunks, Refuse, Say, user_text
from tests.support import (
    MODELS,
    as_role,
    delta,
    events_of,
    fragment,
    fresh,
    results_in,
    said_in,
    streaming,
    text_shown,
    token,
    transcript,
)

APIS = {
    "chat": ("/v1/chat/completions", CompletionCreateParamsStreaming),
    "responses": ("/v1/responses", ResponseCreateParamsStreaming),
    "anthropic": ("/v1/messages", MessageCreateParamsStreaming),
}
adapter = cache(TypeAdapter)


def exhaust(value):
    """Pydantic checks the items of an `Iterable` only as they are read."""
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | Iterator) else ():
        exhaust(item)


@pytest.fixture(params=APIS)
def api(request, model):
    yield request.param
    for path, body in model.received:
        expected_path, kind = APIS[request.param]
        assert path == expected_path and body.keys() <= kind.__annotations__.keys()
        if request.param == "responses":
            assert body["store"] is False and "previous_response_id" not in body
        exhaust(adapter(kind).validate_python(body))


def done(item):
    return {"type": "response.output_item.done", "item": item}


def block(index, start, *deltas):
    events = [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *events,
        {"type": "content_block_stop", "index": index},
    ]


# A call to refund 5 after some reasoning, whose emoji is cut in half. Of 1,000 input tokens, 600 came from the cache.
REASONED_CALL = {
    "chat": [
        delta(reasoning_content="Pay \ud83d"),
        delta(reasoning_content="\ude00"),
        fragment("refund", '{"amount": 5}', id="call_1"),
        delta("tool_calls"),
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens_details": {"reasoning_tokens": 30}}},
    ],
    "responses": [
        {"type": "response.output_item.added", "item": {"type": "reasoning", "id": "rs_1", "encrypted_content": "sea"}},
        done({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Pay 😀"}], "encrypted_content": "sealed"}),
        {"type": "response.output_text.delta", "delta": "One moment."},
        done({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"type": "output_text", "text": "One moment."}]}),
        done({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "refund", "arguments": '{"amount": 5}'}),
        {"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 600}, "output_tokens_details": {"reasoning_tokens": 30}}}},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}}},
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, {"type": "thinking_delta", "thinking": "Pay \ud83d"}, {"type": "thinking_delta", "thinking": "\ude00"}, {"type": "signature_delta", "signature": "sealed"}),
        *block(1, {"type": "tool_use", "id": "call_1", "name": "refund", "input": {}}, {"type": "input_json_delta", "partial_json": '{"amou'}, {"type": "input_json_delta", "partial_json": 'nt": 5}'}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 50, "output_tokens_details": {"thinking_tokens": 30}}},
    ],
}  # fmt: skip
REFUSAL = {
    "chat": [delta(refusal="I cannot help."), delta("stop")],
    "responses": [
        done({"type": "message", "id": "m", "content": [{"type": "refusal", "refusal": "I cannot help."}]}),
        {"type": "response.completed", "response": {"status": "completed"}},
    ],
    "anthropic": [{"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": "I cannot help."}}}],
}  # fmt: skip
ERROR_IN_STREAM = {
    "chat": [delta(content="Your"), {"error": {"message": "Overloaded"}}],
    "responses": [{"type": "response.failed", "response": {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}}],
    "anthropic": [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}],
}  # fmt: skip


def test_text_streams_and_calls_run_side_by_side(app, model, api):
    model.script([Call("get_order", order_id="A"), Call("get_order", order_id="B")], Say("Both are on the way.", 0.07))
    with streaming(app, fresh(), "Where?", **as_role(api)) as response:
        events = list(events_of(response))
    assert text_shown(events) == events[-1]["reply"]["content"] == "Both are on the way."
    assert sum(event["type"] == "delta" for event in events) > 1
    assert [result["data"]["id"] for result in results_in(model.requests[1])] == ["A", "B"]
    assert model.requests[1]["messages"][0] == {"role": "system", "content": "You help."}


def test_reasoning_goes_back_after_a_review_and_a_restart_and_is_priced(start, model, api, tmp_path):
    model.script(Chunks(REASONED_CALL[api]), "Paid.")
    with start(MODELS, data_dir=tmp_path) as app:
        turn = app.say("c", "Refund me", **as_role(api))
    assert turn["usage"] == {
        "input_tokens": 1000,
        "output_tokens": 50,
        "cached_tokens": 600,
        "reasoning_tokens": 30,
        "cost": 0.00132,
        "estimated": False,
    }
    with start(MODELS, data_dir=tmp_path) as app:
        app.decide(app.reviews(turn)[0], "approve")
        assert app.settled(turn)["reply"]["content"] == "Paid."
        assert "Pay 😀" not in str(transcript(app, "c"))
    body = model.received[1][1]
    if api == "chat":
        assert body["messages"][2]["reasoning_content"] == "Pay 😀"
    elif api == "responses":
        reasoning, said, call, result = body["input"][2:]
        assert (reasoning["encrypted_content"], said["phase"], call["id"]) == ("sealed", "commentary", "fc_1")
        assert call["call_id"] == result["call_id"] == "call_1"
    else:
        thinking, use = body["messages"][1]["content"]
        assert thinking == {"type": "thinking", "thinking": "Pay 😀", "signature": "sealed"}
        assert use == {"type": "tool_use", "id": "call_1", "name": "refund", "input": {"amount": 5}}


def test_an_answer_is_whole_only_for_a_known_reason(app, model, api):
    model.script(Say("Your refund of $12", finish_reason="abort"), "Your refund of $120 is paid.")
    assert app.say(fresh(), "go", **as_role(api))["reply"]["content"] == "Your refund of $120 is paid."
    model.script(Say("The steps are", finish_reason="length"))
    assert app.say(fresh(), "go", **as_role(api))["reply"]["partial"]
    model.script(*[Chunks(ERROR_IN_STREAM[api])] * 2)
    error = app.say(fresh(), "go", **as_role(api))["error"]
    assert (error["code"], len(model.requests)) == ("model_unavailable", 2) and "Overloaded" in error["message"]


def test_a_refusal_is_told_as_such_and_does_not_spoil_later_turns(app, model, api):
    model.script(Chunks(REFUSAL[api]), "Hello.")
    turn = app.say(name := fresh(), "something forbidden", user="u", **as_role(api))
    assert (turn["error"]["reason"], turn["reply"]) == ("refusal", None) and "I cannot help." in turn["error"][
        "message"
    ]
    seen = app.http.get(f"/v1/runs/{turn['id']}", headers=token(app, "u")).json()["error"]
    assert seen == {"code": "model_refused", "message": "The assistant declined to answer that."}
    assert app.say(name, "hi", **as_role(api))["reply"]["content"] == "Hello."
    assert "forbidden" not in str(model.requests[1])


def test_errors_are_retried_or_named(app, model, api):
    model.script(Refuse(529), "Here.")
    assert app.say(fresh(), "go", **as_role(api))["status"] == "completed"
    model.script(Refuse(401, "scripted-key is no good"))
    error = app.say(fresh(), "go", **as_role(api))["error"]
    assert error["code"] == "model_unauthorized" and "401: [key] is no good" in error["message"]


def test_output_goes_by_the_servers_schema_support_and_a_sum_goes_back(app, model, api):
    model.script('{"amount": 100 - 20}', '{"amount": 80}')
    assert app.run(f"{api}_judge")["output"] == {"amount": 80}
    assert "not valid JSON" in model.requests[1]["messages"][-1]["content"]
    body = model.received[0][1]
    form = body.get("response_format", {}).get("json_schema") or (body.get("text") or body["output_config"])["format"]
    assert (form["schema"]["required"], form["schema"]["additionalProperties"]) == (["amount"], False)


def test_arguments_whose_meaning_is_plain_are_taken(app, model, api):
    model.script(Call("get_order", order_id=4711, fields='["total"]', limit=None), "Here.")
    app.say(fresh(), "go", **as_role(api))
    assert results_in(model.requests[1])[0]["data"] == {"id": "4711", "fields": ["total"], "limit": 3}


def test_a_tools_pictures_reach_the_model_and_a_large_one_is_scaled(app, model, api):
    model.script([Call("photo", side=8), Call("photo", side=2000)], "Seen.")
    assert app.say(fresh(), "Look", **as_role(api))["status"] == "completed"
    urls = [part["image_url"]["url"] for part in model.requests[1]["messages"][-1]["content"] if "image_url" in part]
    pictures = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
    assert [(picture.format, picture.width) for picture in pictures] == [("PNG", 8), ("JPEG", 1568)]
    assert [result["data"] for result in results_in(model.requests[1])] == [{"front": "[Picture 1]"}] * 2


@pytest.mark.parametrize(("name", "mark"), [("responses", "prompt_cache_breakpoint"), ("anthropic", "cache_control")])
def test_each_request_marks_what_the_next_can_read_from_the_cache(app, model, name, mark):
    def marked(value):
        if isinstance(value, dict):
            return [value.get("text")] if mark in value else marked(list(value.values()))
        return [text for item in value for text in marked(item)] if isinstance(value, list) else []

    model.respond, conversation = lambda request: "Yes.", fresh()
    for text in ("one", "two", "three"):
        app.say(conversation, text, **as_role(name))
    marks = marked(model.received[-1][1])
    assert {"You help.", "two", "three"} <= set(marks) and len(marks) <= 4


def test_a_conversation_changes_model_midway(app, model):
    name = fresh()
    for api in (*APIS, "chat"):
        model.script(Chunks(REASONED_CALL[api]), "Paid.")
        turn = app.say(name, f"by {api}", **as_role(api))
        app.decide(app.reviews(turn)[0], "approve")
        assert app.settled(turn)["status"] == "completed"
    assert [text for text in said_in(model.requests[0]) if str(text).startswith("by ")][:3] == [
        f"by {api}" for api in APIS
    ]
    assert user_text(model.requests[0]) == "by chat" and "sealed" not in json.dumps(model.received)


@pytest.mark.parametrize(
    ("first", "second"), [("responses", "anthropic"), ("anthropic", "chat"), ("chat", "responses")]
)
def test_a_fallback_on_another_api_takes_over_between_a_call_and_its_answer(start, model, tmp_path, first, second):
    models = {"default": {"api": first, "retries": 0, "fallback": "spare"}, "spare": {"api": second}}
    (tmp_path / "app.yaml").write_text(
        json.dumps({"name": "f", "models": models, "roles": {"r": {"tools": ["refund"]}}})
    )
    (tmp_path / "tools.py").write_text((MODELS / "tools.py").read_text().replace('approval="supervisors"', ""))
    model.script(Chunks(REASONED_CALL[first]), Refuse(500), "Paid.")
    with start(tmp_path) as app:
        assert app.say("c", "Refund me")["reply"]["content"] == "Paid."
    path, body = model.received[-1]
    assert path == APIS[second][0] and "😀" not in str(body) and results_in(model.requests[-1])[0]["data"] == 5
