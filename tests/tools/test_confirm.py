"""The customer's consent: for the values that they saw, from their next message, for one use."""

import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import Call, Refuse, Say, until, user_text
from tests.support import ROOT, as_role, calls, fresh, perdure, results_in, send_only, token, transcript, write_app

AIRLINE = ROOT / "tests" / "apps" / "airline"
AGENT = as_role("agent")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def app(request, start):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(AIRLINE, database_url=url) as served:
        yield served


def button(turn, agree=True):
    return [{"type": "confirmation", "id": turn["reply"]["confirmation"]["id"], "agree": agree}]


def asked_by_role(app, model, tool="cancel_booking"):
    """A conversation, named as its booking is, in which the role has just had the question put."""
    code = fresh()
    model.script(Call(tool, code=code))
    model.respond = lambda request: "Noted."
    return code, app.say(code, "Please cancel", user="u", **AGENT)


def test_the_runtime_asks_and_a_yes_makes_the_held_call_once(app, model):
    code, turn = asked_by_role(app, model)
    assert (turn["status"], turn["reply"]["content"], len(model.requests)) == (
        "completed",
        f"Cancel booking {code}?",
        1,
    )
    assert turn["reply"]["confirmation"] | {"id": ""} == {
        "id": "",
        "tool": "cancel_booking",
        "arguments": {"code": code},
    }
    seen = app.http.get(f"/v1/conversations/{code}/messages", headers=token(app, "u")).json()["data"]
    assert seen[-1]["confirmation"] == turn["reply"]["confirmation"] and calls(app, code) == []
    model.script("Done. We are at 1 Main Street.")
    assert app.say(code, "Yes, what's the address?", **AGENT)["reply"]["content"].startswith("Done.")
    (request,) = model.requests
    assert user_text(request) == "Yes, what's the address?"
    assert [result["status"] for result in results_in(request)] == ["pending", "success"]
    app.say(code, "yes", **AGENT)
    assert len(calls(app, code)) == 1


@pytest.mark.parametrize(
    "answer",
    ["no", "Ok wait, do not cancel yet", "sure, but only if it is free", "yes, but the other booking", "等一下"],
)
def test_any_other_answer_runs_nothing_and_closes_the_question(app, model, answer):
    code, turn = asked_by_role(app, model)
    assert app.say(code, answer, **AGENT)["reply"]["content"] == "Noted."
    assert user_text(model.requests[-1]) == answer
    app.say(code, "yes", **AGENT)
    assert "no longer open" in app.say(code, button(turn), locale="en")["reply"]["content"]
    assert calls(app, code) == []


def test_a_model_cannot_agree_for_the_customer_or_stretch_their_yes(app, model):
    code, _ = asked_by_role(app, model)
    model.script(Call("cancel_booking", code=code))
    assert app.say(code, "hmm", **AGENT)["reply"]["confirmation"]
    model.script([Call("cancel_booking", code=f"{code}2"), Call("cancel_booking", code=f"{code}3")], "Both done.")
    assert app.say(code, "yes", **AGENT)["reply"]["content"] == f"Cancel booking {code}2?"
    assert app.say(code, "yes", **AGENT)["reply"]["content"] == "Both done."
    assert [len(calls(app, code + end)) for end in ("", "2", "3")] == [1, 1, 0]
    assert results_in(model.requests[-1])[-2]["error"]["code"] == "one_at_a_time"


def test_an_effect_before_the_question_is_not_taken_for_the_agreed_call(app, model):
    model.script([Call("hold_seat", code=(code := fresh())), Call("cancel_booking", code=code)], "Done.")
    app.say(code, "go", **AGENT)
    app.say(code, "ok", **AGENT)
    assert [call["tool"] for call in calls(app, code)] == ["hold", "cancel"]


def test_a_flow_asks_with_no_model(app, model):
    turn = app.say(code := fresh(), f"cancel {code}", locale="zh")
    assert turn["reply"]["content"] == f"要取消预订 {code} 吗？"
    assert app.say(code, "没问题")["reply"]["content"] == f"Cancelled cancel {code}."
    declined = app.say(other := fresh(), f"cancel {other}")
    assert app.say(other, button(declined, agree=False))["reply"]["content"] == "All right, I have dropped that."
    assert (len(calls(app, code)), calls(app, other), model.requests) == (1, [], [])


def test_a_flow_answers_the_rest_of_a_yes_in_a_turn_of_its_own(app):
    app.say(code := fresh(), f"cancel {code}")
    assert app.say(code, "Yes, what's the address?")["reply"]["content"].startswith("Cancelled")
    until(lambda: transcript(app, code)[-1]["content"] == "We are at 1 Main Street.")


def test_many_clicks_make_one_call(app):
    turn = app.say(code := fresh(), f"cancel {code}")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: app.say(code, button(turn))["reply"]["content"], range(4)))
    assert len(calls(app, code)) == sum(reply.startswith("Cancelled") for reply in replies) == 1


def test_a_button_serves_only_its_own_question_and_words_can_take_it_back(app):
    first = app.say(code := fresh(), f"cancel {code}")
    app.say(code, f"cancel {code}2")
    app.say(code, button(first))
    again = app.say(code, f"cancel {code}")
    app.say(code, [*button(again), {"type": "text", "text": "but only if it is free"}])
    assert calls(app, code) == calls(app, f"{code}2") == []


def test_a_fork_cannot_agree(app):
    turn = app.say(code := fresh(), f"cancel {code}")
    for name, answer in ((f"{code}a", "yes"), (f"{code}b", button(turn))):
        app.post(f"/v1/conversations/{code}/fork", id=name)
        app.say(name, answer)
    assert calls(app, code) == []
    app.say(code, "yes")
    assert len(calls(app, code)) == 1


def test_a_yes_that_was_sent_before_the_question_does_not_count(app, model):
    app.say(code := fresh(), "hi")
    app.post(f"/v1/conversations/{code}/pause")
    send_only(app, code, f"cancel {code}")
    early = send_only(app, code, "yes")
    app.post(f"/v1/conversations/{code}/resume")
    until(lambda: app.settled(early)["status"] == "completed")
    assert calls(app, code) == []


def test_it_expires(app, model):
    code, turn = asked_by_role(app, model, "quick_cancel")
    assert turn["reply"]["content"] == f"Shall I go ahead with “quick cancel” (code: {code})?"
    time.sleep(0.35)
    assert app.say(code, "yes", **AGENT)["reply"]["content"] == "Noted." and calls(app, code) == []


def test_a_reviewer_comes_after_the_customer_and_cannot_change_what_they_saw(app, model):
    code, asked = asked_by_role(app, model, "upgrade")
    assert app.reviews(asked) == []
    turn = app.say(code, "yes", **AGENT)
    (review,) = app.reviews(turn)
    edit = app.http.post(f"/v1/reviews/{review['id']}/decision", json={"decision": "approve", "edits": {"code": "X"}})
    assert edit.status_code == 422
    app.decide(review, "approve")
    assert app.settled(turn)["status"] == "completed"
    assert [call["ticket"] for call in calls(app, code)] == [asked["reply"]["confirmation"]["arguments"]["ticket"]]


def test_a_retry_after_the_call_does_not_repeat_it(app, model):
    code, _ = asked_by_role(app, model)
    model.script(Refuse(401), Say("Done."))
    turn = app.say(code, "yes", **AGENT)
    assert turn["status"] == "failed"
    app.post(f"/v1/runs/{turn['id']}/retry")
    until(lambda: app.settled(turn)["status"] == "completed")
    assert len(calls(app, code)) == 1


def test_where_no_customer_can_be_asked_the_call_is_refused(app, model):
    model.script(Call("ask_clerk", task="cancel"), Call("cancel_booking", code=(code := fresh())), "No.", "Sorry.")
    assert "confirmation" not in app.say(code, "go", **AGENT)["reply"]
    assert results_in(model.requests[2])[0]["error"]["code"] == "confirmation_impossible" and calls(app, code) == []


def test_words_agree_over_openais_protocol(app):
    client = openai.OpenAI(base_url=f"{app.stack.url}/v1", api_key=app.stack.key)
    said = [{"role": "user", "content": f"cancel {(code := fresh())}"}]
    question = client.chat.completions.create(model="airline", messages=said).choices[0].message.content
    said += [{"role": "assistant", "content": question}, {"role": "user", "content": "Go ahead"}]
    client.chat.completions.create(model="airline", messages=said)
    assert len(calls(app, code)) == 1


def test_a_question_outlasts_a_restart_but_not_a_restore(start, tmp_path):
    data = tmp_path / "data"
    with start(AIRLINE, data_dir=data) as app:
        app.say("c", "cancel A")
    perdure("backup", tmp_path / "copy", "--data", data, check=True)
    with start(AIRLINE, data_dir=data) as app:
        app.say("c", "yes")
        assert len(calls(app, "A")) == 1
    perdure("restore", tmp_path / "copy", "--data", tmp_path / "restored", "--keep-keys", check=True)
    with start(AIRLINE, data_dir=tmp_path / "restored") as app:
        assert app.say("c", "yes")["reply"]["content"] == "We are at 1 Main Street."


def test_check_finds_a_bad_question_and_a_flow_that_cannot_ask(tmp_path):
    tools = (AIRLINE / "tools.py").read_text()
    with pytest.raises(BadApp, match="Unknown name 'cod'"):
        load_app(write_app(tmp_path / "a", "name: a\nroles: {r: {}}", tools.replace("{{ code }}?", "{{ cod }}?")))
    batch = (
        "name: a\nflows: {batch: {nodes: {n: {tool: cancel_booking, with: {code: A}}}, edges: [{from: input, to: n}]}}"
    )
    with pytest.raises(BadApp, match="cannot be asked from here"):
        load_app(write_app(tmp_path / "b", batch, tools))
