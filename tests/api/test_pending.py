"""A conversation goes on while one of its turns waits for a person."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.testing import Call, Say, ScriptedModel, until, user_text
from tests.recording import histories_of, replay
from tests.support import (
    REFUNDS,
    Dev,
    approve_open,
    as_role,
    events_of,
    fresh,
    key,
    results_in,
    send_only,
    streaming,
    token,
    transcript,
    workflow_of,
)

WAITING = "Your request (refund) is waiting for approval from our team. You can go on writing meanwhile."


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def app(request, start):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(REFUNDS, database_url=url) as served:
        yield served


def obedient(request):
    """Makes the call that a message such as "refund A1 500" spells out, and then says its status."""
    if request["messages"][-1]["role"] == "tool":
        return results_in(request)[-1]["status"]
    word, *rest = user_text(request).split()
    if word in ("refund", "wire", "exchange"):
        return Call(word, order=rest[0], **({"amount": int(rest[1])} if rest[1:] else {}))
    return f"re: {user_text(request)}"


class Customer:
    def __init__(self, app, data=None, flow=None):
        self.app, self.name, self.flow = app, fresh(), flow
        self.path = f"/v1/conversations/{self.name}"
        self._log = (data or app.stack.services.settings.data_dir) / "app" / f"{self.name}.log"

    def turn(self, text):
        return self.app.say(self.name, text, user=self.name, **(as_role(self.flow) if self.flow else {}))

    def say(self, text):
        return self.turn(text)["reply"]["content"]

    def heard(self):
        return [m["content"] for m in transcript(self.app, self.name) if m["type"] in ("reply", "notice")]

    def reviews(self, status="open"):
        return self.app.get("/v1/reviews", conversation_id=self.name, status=status)["data"]

    def done(self):
        return self._log.read_text().splitlines() if self._log.exists() else []

    def ended(self, turn):
        return until(lambda: (run := self.app.get(f"/v1/runs/{turn['id']}"))["ended_at"] and run)


@pytest.fixture
def customer(app, model):
    model.respond = obedient
    return Customer(app)


def test_the_customer_is_told_and_answered_meanwhile_and_then_gets_the_outcome(app, model, customer):
    with streaming(app, customer.name, "refund A1 500", user=customer.name) as response:
        *_, notice, turn = events_of(response)
    assert (notice["content"], turn["notice"], turn["status"], turn["reply"]) == (WAITING, WAITING, "waiting", None)

    assert customer.say("how long?") == "re: how long?"
    asked = model.requests[-1]
    assert [result["error"]["code"] for result in results_in(asked)] == ["awaiting_review"]
    assert '[{"turn":1,"about":"refund"}]' in asked["messages"][-1]["content"]
    assert app.get(customer.path)["status"] == "waiting"
    (review,) = customer.reviews()
    assert [message["text"] for message in review["since"]] == ["how long?"]

    app.decide(review, "approve")
    assert customer.ended(turn)["reply"]["content"] == "success"
    assert results_in(model.requests[-1])[0]["said_while_this_waited"] == [
        {"user": "how long?"},
        {"assistant": "re: how long?"},
    ]
    assert customer.heard() == [WAITING, "re: how long?", "success"] and customer.done() == ["refund A1 500"]

    customer.say("thanks")
    later = model.requests[-1]
    assert [result["status"] for result in results_in(later)] == ["success"]
    assert later["messages"][-2]["content"] == "re: how long?\n\nsuccess"
    assert "withdraw_pending_request" not in json.dumps(later["tools"])
    replay(histories_of(app, workflow_of(app, customer.name).id))


def test_asking_again_joins_and_a_smaller_call_does_not_slip_past(app, customer):
    first = customer.turn("refund A1 500")
    assert customer.say("refund A1 500") == "pending"
    assert customer.say("refund A2 20") == "success"
    smaller = customer.turn("refund A1 99")
    one, other = customer.reviews()
    assert smaller["status"] == "waiting" and one["id"] in other["reason"]

    app.decide(other, "reject")
    assert customer.ended(smaller)["reply"]["content"] == "rejected"
    app.decide(one, "approve", edits={"amount": 400})
    customer.ended(first)
    assert customer.done() == ["refund A2 20", "refund A1 400"]


def test_a_delegate_joins_too(app, model, customer):
    customer.turn("refund A1 500")
    model.script(Call("ask_clerk", task="Refund."), Call("refund", order="A1", amount=500), "It waits.", "It waits.")
    assert customer.say("ask the clerk") == "It waits."
    assert len(customer.reviews()) == 1


@pytest.mark.parametrize("words", ["Refund A1", "Refund and hold A1"])
def test_a_flow_joins_with_no_model_and_keeps_its_own_entities(app, model, words):
    customer = Customer(app, flow="desk")
    first = customer.turn(words)
    assert first["notice"] == "A supervisor is looking at it."
    assert customer.say(words) == "Your request is already with our team, and is still waiting."
    assert customer.say("What about A2?") == "Hello."
    (review,) = customer.reviews()
    app.decide(review, "approve")
    assert customer.ended(first)["reply"]["content"] == "Refunded A1."
    assert customer.done() == ["hold A1"] * ("hold" in words) + ["refund A1 5"] and model.requests == []


def test_a_review_in_a_sub_flow_counts_and_a_later_role_reads_what_was_said(app, model):
    model.respond = lambda request: "Done."
    customer = Customer(app, flow="nested")
    first = customer.turn("Refund A1")
    assert customer.say("Use my card") == "Hello."
    assert customer.say("Refund A1") == "Your request (refund) is already with our team, and is still waiting."
    (review,) = customer.reviews()
    app.decide(review, "approve")
    assert customer.ended(first)["reply"]["content"] == "Done." and customer.done() == ["refund A1 500"]
    assert "Use my card" in model.requests[0]["messages"][-1]["content"]


def test_an_unknown_outcome_is_not_tried_again_by_asking_again(app, customer):
    turn = customer.turn("wire A1")
    assert "check on it" in turn["notice"]
    assert customer.say("wire A1") == "pending"
    assert customer.say("cancel that") == "re: cancel that"
    assert customer.done() == ["wire A1"] and len(customer.reviews()) == 1


def test_the_deadline_holds_while_the_turn_is_set_aside(app):
    customer = Customer(app, flow="hurried")
    first = customer.turn("Refund")
    assert customer.say("hello") == "Hello."
    assert customer.ended(first)["reply"]["content"] == "Too late."
    assert len(customer.heard()) == 3
    replay(histories_of(app, workflow_of(app, customer.name).id))


def test_an_outcome_with_no_words_of_its_own_is_told_in_the_customers_language(app):
    customer = Customer(app, flow="desk")
    first = customer.turn("Refund A1 谢谢")
    app.decide(customer.reviews()[0], "reject", comment="Fraud.")
    customer.ended(first)
    assert customer.heard() == ["主管正在查看。", "您的请求未获批准。"]


def test_cancel_that_withdraws_the_request_just_made(app, model, customer):
    turn = customer.turn("refund A1 500")
    (review,) = customer.reviews()
    assert customer.say("wait, cancel that") == "Your request (refund) is withdrawn."
    refused = app.http.post(f"/v1/reviews/{review['id']}/decision", json={"decision": "approve"})
    assert refused.json()["code"] == "already_decided" and customer.ended(turn)["status"] == "cancelled"
    assert customer.heard() == [WAITING, "Your request (refund) is withdrawn."] and customer.done() == []
    assert len(model.requests) == 1
    customer.say("hello")
    assert [result["status"] for result in results_in(model.requests[-1])] == ["cancelled"]


@pytest.mark.parametrize(("answer", "left"), [("yes please", 0), ("no", 1), ("what?", 1)])
def test_after_other_talk_never_mind_is_asked_about(customer, answer, left):
    customer.turn("refund A1 500")
    customer.say("do you ship to Peru?")
    assert customer.say("never mind") == "Do you want to withdraw your request (refund), “refund A1 500”?"
    customer.say(answer)
    assert len(customer.reviews()) == left
    assert customer.say("yes") == "re: yes" and len(customer.reviews()) == left


def test_of_two_requests_the_one_that_is_named_is_withdrawn_and_its_hold_undone(app):
    customer = Customer(app, flow="desk")
    first = customer.turn("Refund and hold A1")
    customer.turn("Refund A2")
    assert customer.say("Cancel the refund of A1") == "Your request is withdrawn."
    assert customer.ended(first)["effects"] == [{"tool": "hold", "status": "undone"}]
    assert [review["values"] for review in customer.reviews()] == [{"order": "A2"}]


def test_a_role_withdraws_it_although_the_approval_comes_while_it_reads(app, model, customer):
    turn = customer.turn("refund A1 500")
    (review,) = customer.reviews()

    def read_slowly(request):
        model.respond = lambda request: "Withdrawn."
        approvals.append(pool.submit(app.decide, review, "approve").result())
        return Call("withdraw_pending_request", turn=1)

    approvals = []
    model.respond = read_slowly
    with ThreadPoolExecutor(1) as pool:
        assert customer.say("I found the kettle, so keep the money") == "Withdrawn."
    assert approvals[0]["status"] == "approved"
    assert customer.ended(turn)["status"] == "cancelled" and customer.done() == []


def test_stop_ends_the_answer_under_way_and_only_then_the_request(app, model, customer):
    first = customer.turn("refund A1 500")
    model.respond = lambda request: Say("Slow.", pause=30)
    second = send_only(app, customer.name, "hello")
    until(lambda: len(model.requests) == 2)
    own = token(app, customer.name)
    for _ in range(2):
        stopped = app.http.post(f"{customer.path}/cancel", headers=own | {"Idempotency-Key": "once"}).json()
        assert (stopped["id"], stopped["status"], len(customer.reviews())) == (second["id"], "cancelled", 1)
    assert app.http.post(f"/v1/runs/{first['id']}/cancel", headers=token(app, "other")).status_code == 404
    assert app.http.post(f"{customer.path}/cancel", headers=own).json()["status"] == "cancelled"
    assert customer.reviews() == [] and customer.heard()[-1] == "Your request (refund) was cancelled."


def test_an_ok_after_the_outcome_does_not_confirm_an_earlier_question(app, customer):
    first = customer.turn("refund A1 500")
    assert customer.say("exchange A2") == "Exchange A2?"
    app.decide(customer.reviews()[0], "approve")
    customer.ended(first)
    assert customer.say("ok") == "re: ok" and customer.done() == ["refund A1 500"]


def test_a_question_is_answered_while_a_request_waits(customer):
    customer.turn("refund A1 500")
    customer.say("exchange A2")
    assert customer.say("yes") == "success" and customer.done() == ["exchange A2"]
    customer.say("exchange A3")
    customer.say("never mind")
    assert len(customer.reviews()) == 1


def test_a_fork_leaves_the_request_behind_and_deletion_ends_it(app, customer):
    first = customer.turn("refund A1 500")
    customer.say("hello")
    fork = app.post(f"{customer.path}/fork")
    assert fork["status"] == "idle"
    assert app.say(fork["id"], "cancel my request")["reply"]["content"] == "re: cancel my request"
    assert len(customer.reviews()) == 1
    assert app.http.delete(customer.path).is_success
    assert app.http.get(f"/v1/runs/{first['id']}").status_code == 404 and customer.done() == []


def test_a_pause_holds_the_request_too(app, customer):
    first = customer.turn("refund A1 500")
    customer.say("hello")
    second = customer.turn("refund A2 500")
    app.post(f"{customer.path}/pause")
    for review in customer.reviews():
        app.decide(review, "approve")
    assert [app.settled(turn)["status"] for turn in (first, second)] == ["waiting"] * 2 and customer.done() == []
    app.post(f"{customer.path}/resume")
    assert [customer.ended(turn)["status"] for turn in (first, second)] == ["completed"] * 2


def test_a_person_who_was_asked_for_joins_and_the_request_stays(app, customer):
    first = customer.turn("refund A1 500")
    app.post(f"{customer.path}/handover")
    request = until(lambda: next((r for r in customer.reviews() if r["kind"] == "handover"), None))
    person = key(app, "review", subject="kim", queues=["desk"])
    assert app.http.post(
        f"/v1/reviews/{request['id']}/decision", json={"decision": "approve"}, headers=person
    ).is_success
    assert customer.turn("hello?")["reply"] is None
    (review,) = customer.reviews()
    app.decide(review, "approve")
    assert customer.ended(first)["status"] == "completed"


def test_a_withdrawal_during_a_pause_comes_before_the_payment(app, customer):
    first = customer.turn("refund A1 500")
    app.post(f"{customer.path}/pause")
    app.decide(customer.reviews()[0], "approve")
    app.settled(first)
    customer.turn("withdraw my request")
    app.post(f"{customer.path}/resume")
    assert customer.ended(first)["status"] == "cancelled" and customer.done() == []


def test_of_a_refund_and_a_request_for_a_person_only_the_one_that_is_meant_is_withdrawn(app, customer):
    customer.turn("refund A1 500")
    app.post(f"{customer.path}/handover")
    for words in ("never mind", "cancel my request"):
        assert customer.say(words) == "Do you want to withdraw your request for a person?"
    assert customer.say("yes") == "Your request for a person is withdrawn."
    assert [review["kind"] for review in customer.reviews()] == ["approval"]


def test_one_call_of_two_is_not_withdrawn_without_asking(model, customer):
    model.script([Call("refund", order=order, amount=500) for order in ("A1", "A2")])
    customer.turn("refund A1 and A2")
    assert (
        customer.say("cancel the refund for A2") == "Do you want to withdraw your request (refund), “refund A1 and A2”?"
    )
    assert len(customer.reviews()) == 2


def test_a_withdrawal_counts_while_a_person_has_the_conversation(app, customer):
    first = customer.turn("refund A1 500")
    app.post(f"{customer.path}/handover")
    app.post(f"{customer.path}/takeover")
    assert customer.turn("never mind")["reply"] is None and len(customer.reviews()) == 1
    assert customer.say("Please cancel the refund") == "Your request (refund) is withdrawn."
    assert customer.ended(first)["status"] == "cancelled"


@pytest.mark.parametrize("answer", ["yes", "no", "hmm, maybe"])
def test_a_form_outlasts_a_confirmation_and_a_withdrawal(app, answer):
    customer = Customer(app, flow="desk")
    customer.turn("Refund A1")
    question = customer.say("Book")
    assert customer.say("Swap") == "Exchange A9?"
    assert customer.say(answer).endswith(question) and customer.done() == ["exchange A9"] * (answer == "yes")
    assert customer.say("cancel the refund").startswith("Do you want to withdraw")
    assert customer.say("yes") == f"Your request is withdrawn.\n\n{question}"
    assert customer.say("3") == "3 nights." and customer.reviews() == []


def test_an_openai_client_hears_the_outcome_and_the_person_with_its_next_reply(app, model):
    model.respond = obedient
    talk = []

    def say(text):
        talk.append({"role": "user", "content": text})
        answer = app.post("/v1/chat/completions", model="refunds", user=user, messages=talk)
        talk.append(answer["choices"][0]["message"])
        return talk[-1]["content"], answer["perdure"]

    user = fresh()
    said, first = say("refund A1 500")
    path = f"/v1/conversations/{first['conversation_id']}"
    assert (said, say("hello")[0]) == (WAITING, "re: hello")
    assert approve_open(app, {"id": first["run_id"]})["status"] == "completed"
    assert [say("well?")[0], say("again")[0]] == ["success\n\nre: well?", "re: again"]
    app.post(f"{path}/takeover")
    assert "has joined" in say("hello?")[0]
    app.post(f"{path}/replies", content="Kim here.")
    said, last = say("anyone?")
    assert (
        said.startswith("Kim here.\n\nYour message has been passed")
        and last["conversation_id"] == first["conversation_id"]
    )


def test_an_a2a_task_that_waits_takes_a_message_and_stays_open(app, customer):
    def rpc(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        result = app.http.post("/a2a", json=body, headers=own | {"A2A-Version": "1.0"}).json()["result"]
        return result.get("task", result)

    def send(text, **ids):
        return rpc("SendMessage", message={"messageId": fresh(), "role": "ROLE_USER", "parts": [{"text": text}], **ids})

    own = token(app, customer.name)
    task = send("refund A1 500", contextId=customer.name)
    status = send("hello", taskId=task["id"])["status"]
    assert (status["state"], status["message"]["parts"]) == ("TASK_STATE_INPUT_REQUIRED", [{"text": "re: hello"}])
    approve_open(app, task)
    assert rpc("GetTask", id=task["id"])["artifacts"][0]["parts"] == [{"text": "success"}]


def test_a_terminated_workflow_ends_each_waiting_turn(app, customer):
    turns = [customer.turn(f"refund A{number} 500") for number in (1, 2)]
    customer.say("hello")
    app.wait(workflow_of(app, customer.name).terminate())
    assert [customer.ended(turn)["error"]["code"] for turn in turns] == ["workflow_terminated"] * 2
    assert customer.reviews() == [] and customer.say("hello") == "re: hello"


def test_waiting_turns_outlast_new_workflow_runs(start, model):
    model.respond = obedient
    with start(REFUNDS, max_history_events=10, idle_timeout=0.001) as app:
        customer = Customer(app)
        turns = [customer.turn(f"refund A{number} 500") for number in range(3)]
        for number, review in enumerate(reversed(customer.reviews())):
            app.decide(review, "approve")
            assert customer.say(f"hello {number}") == f"re: hello {number}"
        assert [customer.ended(turn)["status"] for turn in turns] == ["completed"] * 3
        assert sorted(customer.done()) == [f"refund A{number} 500" for number in range(3)]
        replay(histories_of(app, workflow_of(app, customer.name).id))


def test_a_waiting_turn_outlasts_a_kill_that_loses_temporals_state(tmp_path):
    with ScriptedModel(obedient) as model, Dev(REFUNDS, tmp_path / "data", **model.environment) as dev:
        customer = Customer(dev, dev.data)
        first = customer.turn("refund A1 500")
        customer.say("hello")
        dev.kill()
        for file in dev.data.glob("temporal.db*"):
            file.unlink()
        dev.start()
        assert customer.say("refund A1 500") == "pending"
        dev.decide(customer.reviews()[0], "approve")
        assert customer.ended(first)["reply"]["content"] == "success"
        assert customer.heard() == [WAITING, "re: hello", "pending", "success"]
        assert customer.done() == ["refund A1 500"]
