"""Asking for a person, by the agent, a flow or the customer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.testing import Call, until
from tests.support import HELPDESK, as_role, fresh, key, results_in, token, transcript


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def app(request, start):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(HELPDESK, database_url=url) as served:
        yield served


def requests(app, name, status="open"):
    return app.get("/v1/reviews", conversation_id=name, kind="handover", status=status)["data"]


def told(app, name):
    return [m["metadata"].get("handover", m["content"]) for m in transcript(app, name) if m["type"] == "notice"]


def begun(app, model):
    model.respond = lambda request: "Hello."
    app.say(name := fresh(), "My kettle leaks", user=name)
    return name, f"/v1/conversations/{name}", token(app, name)


def approve(app, review, headers):
    return app.http.post(f"/v1/reviews/{review['id']}/decision", json={"decision": "approve"}, headers=headers)


def test_the_agent_asks_and_goes_on_until_a_person_joins_and_after_they_leave(app, model):
    model.script(Call("request_human", summary="A leak."), "I asked.", Call("request_human", summary="Again."), "Soon.")
    name = fresh()
    assert [app.say(name, text, user="u")["reply"]["content"] for text in ("A person!", "Well?")] == [
        "I asked.",
        "Soon.",
    ]
    assert "has not joined yet" in model.requests[2]["messages"][-1]["content"]
    (review,) = until(lambda: requests(app, name))
    assert (review["queue"], review["values"]) == ("desk", {"summary": "A leak."}) and review["due_at"]
    person, path = key(app, "review", subject="kim", queues=["desk"]), f"/v1/conversations/{name}"
    assert approve(app, review, person).is_success
    assert app.http.post(f"{path}/replies", json={"content": "Kim here."}, headers=person).json()["held_by"] == "kim"
    assert app.say(name, "Finally")["reply"] is None
    app.http.post(f"{path}/handback", headers=person)
    assert approve(app, review, person).is_success and app.get(path)["held_by"] is None
    until(lambda: app.get(f"/v1/runs/{review['run_id']}")["status"] == "completed")
    model.script("Back.")
    app.say(name, "Thanks")
    assert told(app, name) == ["joined", "Kim here.", "left"]
    assert "has not joined yet" not in model.requests[0]["messages"][-1]["content"]


def test_a_flow_asks_with_no_model_and_the_fallback_comes_at_the_deadline(app, model):
    turn = app.say(name := fresh(), "请转人工", **as_role("person"))
    assert turn["reply"]["content"].startswith("已为您呼叫人工客服")
    assert until(lambda: told(app, name)) == ["Write to us."]
    (review,) = requests(app, name, "expired")
    assert (review["queue"], review["values"]["summary"]) == ("night", "They said: 请转人工")
    assert not app.get(f"/v1/conversations/{name}")["awaits_person"] and model.requests == []


def test_the_customer_asks_once_however_often_they_click_and_can_withdraw(app, model):
    name, path, customer = begun(app, model)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: app.http.post(f"{path}/handover", headers=customer).json(), range(3)))
    assert all(reply["awaits_person"] for reply in replies)
    (review,) = until(lambda: requests(app, name))
    assert review["values"] == {"summary": "My kettle leaks"}
    assert app.http.delete(f"{path}/handover", headers=token(app, "other")).status_code == 404
    assert not app.http.delete(f"{path}/handover", headers=customer).json()["awaits_person"]
    assert approve(app, review, key(app, "review")).status_code == 409
    assert told(app, name) == ["asked", "withdrawn"] and app.get(path)["held_by"] is None


def test_taking_over_answers_the_request_and_a_fork_has_none(app, model):
    name, path, _ = begun(app, model)
    app.post(f"{path}/handover")
    until(lambda: requests(app, name))
    assert not app.post(f"{path}/fork")["awaits_person"]
    assert app.http.post(f"{path}/takeover", headers=key(app, "review", subject="kim")).is_success
    assert [review["decisions"][0]["by"] for review in requests(app, name, "approved")] == ["kim"]


def test_joining_does_not_cancel_what_another_queue_is_deciding(app, model):
    name, path, _ = begun(app, model)
    model.script(Call("refund"))
    turn = app.say(name, "Refund me")
    app.post(f"{path}/handover")
    (review,) = until(lambda: requests(app, name))
    assert approve(app, review, key(app, "review", queues=["desk"])).is_success
    assert len(app.reviews(turn)) == 1 and app.get(path)["held_by"]


def test_deleting_the_conversation_removes_its_request(app, model):
    name, path, customer = begun(app, model)
    app.post(f"{path}/handover")
    (review,) = until(lambda: requests(app, name))
    assert app.http.delete(path, headers=customer).is_success
    assert app.http.get(f"/v1/reviews/{review['id']}").status_code == 404


def test_a_run_has_no_conversation_to_join(app, model):
    model.script(Call("request_human", summary="Help."), "No.")
    app.run("agent")
    assert results_in(model.requests[1])[0]["error"]["code"] == "no_conversation"


def test_a_message_that_is_cancelled_in_line_ends_as_cancelled_also_while_a_person_answers(app, model):
    name, path, _ = begun(app, model)
    app.post(f"{path}/takeover")
    app.post(f"{path}/pause")
    assert app.post(f"/v1/runs/{app.say(name, 'Hello?')['id']}/cancel")["status"] == "cancelled"
