"""Whole turns against the ways in which real model servers differ and fail."""

import base64
import json
import time

import pytest

from perdure.spec.data.usage import NO_USAGE
from perdure.testing import Call, Chunks, Refuse, Say
from perdure.workers.temporal_server import free_port
from tests.support import (
    as_role,
    calls,
    delta,
    events_of,
    fragment,
    fresh,
    results_in,
    said_in,
    streaming,
    text_shown,
    transcript,
)

END = delta("stop")


def test_call_ids_that_repeat_or_are_missing(desk, model):
    name = fresh()
    for turn in range(2):
        arguments = [json.dumps({"tag": name, "value": f"{turn}{n}"}) for n in range(3)]
        ids = ["call_0", "call_0", None]
        model.script(
            Chunks([*(fragment("echo", a, index=0, id=i) for a, i in zip(arguments, ids, strict=True)), END]), "ok"
        )
        assert desk.say(name, "go")["status"] == "completed"
    assert [result["data"] for result in results_in(model.requests[-1])] == ["00", "01", "02", "10", "11", "12"]


def test_arguments_that_are_empty_or_an_object(desk, model):
    model.script(Chunks([fragment("who_am_i", "", index=0), fragment("halve", {"n": 0.5}, index=1), END]), "ok")
    desk.say(name := fresh(), "go", user="u1")
    first, second = results_in(model.requests[1])
    assert (first["data"]["user"], second["data"]) == ("u1", 0.25)
    assert [call["arguments"] for call in transcript(desk, name)[1]["tool_calls"]] == [{}, {"n": 0.5}]


def test_chunks_with_nothing_in_them_and_calls_that_end_in_stop(desk, model):
    empty = [{}, {"choices": []}, {"choices": None}, {"choices": [{"index": 0}]}, {"choices": [{"delta": None}]}]
    model.script(Chunks([*empty, fragment("halve", '{"n": 4}'), *empty, END, *empty]), "Two.")
    assert desk.say(fresh(), "go")["reply"]["content"] == "Two."
    assert results_in(model.requests[1]) == [{"status": "success", "data": 2}]


def test_thinking_is_neither_shown_nor_parsed(desk, model):
    parts = ["<thi", 'nk>{"approve": true, "amount": 999}</', 'think>{"approve": false, "amount": 1}']
    model.script(*[Chunks([*(delta(content=part) for part in parts), END], pause=0.03)] * 2)
    assert desk.run("triage", {"subject": "a"})["output"] == {"approve": False, "amount": 1}
    with streaming(desk, fresh(), "go") as response:
        assert "999" not in "".join(event.get("text", "") for event in events_of(response))


def test_each_model_has_its_own_settings_also_for_repairs(desk, model):
    model.script("nonsense", '{"approve": true, "amount": 1}', "hi")
    desk.run("triage", {"subject": "a"})
    desk.say(fresh(), "hi")
    varying = ("messages", "tools", "prompt_cache_key", "response_format")
    *tuned, plain = ({k: v for k, v in r.items() if k not in varying} for r in model.requests)
    assert (
        tuned
        == [{"model": "scripted", "stream": True, "max_completion_tokens": 77, "temperature": 0.2, "top_k": 5}] * 2
    )
    assert plain == {"model": "scripted", "stream": True, "stream_options": {"include_usage": True}}
    assert model.headers[0]["authorization"] == "Bearer scripted-key"


def test_usage_is_the_last_total_summed_over_calls_or_a_marked_estimate(desk, model):
    def counted(chunk, made):
        return chunk | {"usage": {"prompt_tokens": 50, "completion_tokens": made}}

    model.script(
        Chunks([counted(fragment("halve", '{"n": 4}'), 1), counted(END, 4)]),
        Chunks([counted(delta(content="a"), 1), counted(delta(content="b"), 2), END]),
        Chunks([delta(content="no usage"), END]),
    )
    assert desk.say(fresh(), "go")["usage"] == NO_USAGE | {"input_tokens": 100, "output_tokens": 6}
    usage = desk.say(fresh(), "go")["usage"]
    assert usage["estimated"] and usage["input_tokens"] > 0 and usage["output_tokens"] > 0


def test_one_system_message_comes_first(desk, model):
    model.script("one", "nonsense", '{"approve": true, "amount": 1}')
    desk.say(name := fresh(), "hi")
    desk.say(name, [{"type": "data", "data": {"subject": "a lid"}}], **as_role("triage"))
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]
    assert model.requests[-1]["messages"][0]["content"].startswith("Judge a lid.")


def test_a_stream_that_just_stops_is_retried_and_the_client_is_reset(desk, model):
    model.script(
        Chunks([delta(content="Your refund"), delta(content=" is")], pause=0.1), Say("It is on its way.", 0.02)
    )
    with streaming(desk, name := fresh(), "go") as response:
        events = list(events_of(response))
    kinds = [event["type"] for event in events]
    assert "delta" in kinds[: kinds.index("reset")]
    assert text_shown(events) == transcript(desk, name)[-1]["content"] == "It is on its way."


def test_an_answer_that_never_finishes_is_never_presented(desk, model):
    model.respond = lambda request: Chunks([delta(content="Your refund is")], pause=0.03)
    with streaming(desk, name := fresh(), "go") as response:
        events = list(events_of(response))
    assert (events[-1]["status"], events[-1]["reply"], text_shown(events)) == ("failed", None, "")
    assert [message["role"] for message in transcript(desk, name)] == ["user"]
    assert len(model.requests) == 3


def test_an_answer_cut_by_the_output_limit_is_marked(desk, model):
    model.script(Say("The steps are", finish_reason="length"))
    assert desk.say(fresh(), "go")["reply"]["partial"] is True


def test_a_long_conversation_is_fitted_to_the_window(desk, model):
    model.respond, name = lambda request: "noted", fresh()
    for number in range(6):
        desk.say(name, f"message {number} " + "word " * 150, **as_role("small"))
    texts = [message["content"] for message in model.requests[-1]["messages"]]
    assert texts[0] == "Never forget this sentence."
    assert [text[:9] for text in said_in(model.requests[-1])[::2]] == ["message 3", "message 4", "message 5"]
    desk.say(name, "word " * 5000, **as_role("small"))
    system, user = model.requests[-1]["messages"]
    assert system["content"] == texts[0] and "[Cut: only the first" in user["content"] and len(user["content"]) < 3600


@pytest.mark.parametrize(("status", "code"), [(401, "model_unauthorized"), (404, "model_not_found")])
def test_a_refusal_ends_the_turn_at_once_with_its_cause(desk, model, status, code):
    model.script(Refuse(status, "scripted-key is no good"))
    turn = desk.say(fresh(), "go", **as_role("backed"))
    assert (turn["status"], turn["error"]["code"], len(model.requests)) == ("failed", code, 1)
    assert f"{status}: [key] is no good" in turn["error"]["message"]


def test_overload_is_retried_after_the_stated_wait_and_then_falls_back(desk, model):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return [Refuse(429, headers={"Retry-After": "1.5"}), Refuse(503), "The stand-in."][len(times) - 1]

    model.respond = respond
    assert desk.say(fresh(), "go", **as_role("backed"))["reply"]["content"] == "The stand-in."
    assert [request["model"] for request in model.requests] == ["scripted", "scripted", "spare"]
    assert times[1] - times[0] >= 1.5


def test_a_dead_server_and_a_missing_setting_are_named(desk, model, monkeypatch):
    unset = desk.say(name := fresh(), "first", **as_role("unreachable"))["error"]
    assert unset["code"] == "model_not_configured" and "DEAD_MODEL_URL" in unset["message"]
    monkeypatch.setenv("DEAD_MODEL_URL", f"http://127.0.0.1:{free_port()}/v1")
    dead = desk.say(name, "second", **as_role("unreachable"))["error"]
    assert dead["code"] == "model_unavailable" and "cannot be reached" in dead["message"]
    assert [message["content"] for message in transcript(desk, name)] == ["first", "second"]


def test_a_call_cut_by_the_output_limit_does_not_run(desk, model):
    tag = fresh()
    cut = Chunks([fragment("pay", f'{{"tag": "{tag}", "amount": 1'), delta("length")])
    model.script(cut, Call("pay", tag=tag, amount=12), "Paid.")
    assert desk.say(fresh(), "go")["status"] == "completed"
    assert "cut off" in results_in(model.requests[1])[0]["error"]["message"]
    assert [call["amount"] for call in calls(desk, tag)] == ["12"]


def test_images_and_audio_reach_the_models_that_take_them(desk, model):
    files = {
        kind: desk.http.post("/v1/files", files={"file": (name, kind.encode())}).json()["id"]
        for kind, name in (("image", "a.png"), ("audio", "a.wav"), ("file", "a.pdf"))
    }
    content = [{"type": "text", "text": "Look"}, *({"type": kind, "file": id} for kind, id in files.items())]
    model.script("seen", "read", Refuse(400, "no images here"), "described")
    desk.say(name := fresh(), content)
    text, image, audio = model.requests[0]["messages"][-1]["content"]
    assert files["file"] in text["text"]
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(b'image').decode()}"
    assert audio["input_audio"] == {"data": base64.b64encode(b"audio").decode(), "format": "wav"}
    assert transcript(desk, name)[0]["content"][1] == content[1] | {"name": "a.png", "media_type": "image/png"}

    desk.say(fresh(), content, **as_role("blind"))
    assert desk.say(fresh(), content)["reply"]["content"] == "described"
    assert all("[Attached image" in model.requests[n]["messages"][-1]["content"] for n in (1, 3))
