from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.testing import Call, until
from tests.support import as_role, calls, events_of, fresh, results_in, steps_of, streaming, text_shown, transcript


@pytest.fixture
def desk(either_desk):
    return either_desk


def decide(desk, review, key=None, **body):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return desk.http.post(f"/v1/reviews/{review['id']}/decision", json=body, headers=headers)


def reviewer(desk, subject, **fields):
    return desk.post("/v1/keys", scopes=["review"], subject=subject, **fields)["key"]


def test_the_limit_is_compared_exactly(desk, model):
    tag = fresh()
    model.script(Call("pay", tag=tag, amount=100.10), "Paid.", Call("pay", tag=tag, amount="100.1000000000000000001"))
    assert [desk.say(fresh(), "pay")["status"] for _ in range(2)] == ["completed", "waiting"]
    assert len(calls(desk, tag)) == 1


def test_decisions_at_the_same_moment_each_apply_once_to_their_own_call(desk, model):
    tag = fresh()
    model.script([Call("pay", tag=tag, amount=200), Call("pay", tag=tag, amount=300)], "One of two.")
    turn = desk.say(fresh(), "pay")
    small, large = sorted(desk.reviews(turn), key=lambda review: review["values"]["amount"])
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(
            lambda pair: decide(desk, pair[0], decision=pair[1]), [(small, "approve"), (large, "reject")] * 2
        )
    assert [reply.status_code for reply in replies] == [200] * 4
    assert desk.settled(turn)["status"] == "completed"
    assert [result["status"] for result in results_in(model.requests[1])] == ["success", "rejected"]
    assert [call["amount"] for call in calls(desk, tag)] == ["200"]
    assert decide(desk, large, decision="approve").status_code == 409


def test_an_edit_is_validated_and_the_model_is_told(desk, model):
    model.script(Call("pay", tag=(tag := fresh()), amount=500), "Paid less.")
    turn = desk.say(fresh(), "pay")
    (review,) = desk.reviews(turn)
    for edits, field in (({"amount": "lots"}, "edits.amount"), ({"to": "me"}, "edits.to")):
        refused = decide(desk, review, decision="approve", edits=edits)
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, field)
    assert decide(desk, review, decision="done").status_code == 422
    assert desk.reviews(turn) == [review]
    desk.decide(review, "approve", edits={"amount": "120.50"})
    desk.settled(turn)
    assert '"amount":120.50' in results_in(model.requests[1])[0]["note"]
    assert [call["amount"] for call in calls(desk, tag)] == ["120.50"]


def test_a_rejected_call_cannot_be_repeated_or_slipped_under_the_limit(desk, model):
    tag = fresh()
    model.script(*(Call("pay", tag=tag, amount=amount) for amount in (500, 500, 99)))
    turn = desk.say(fresh(), "pay")
    desk.decide(desk.reviews(turn)[0], "reject", comment="Looks like fraud")
    assert desk.settled(turn)["status"] == "waiting"
    assert [review["values"]["amount"] for review in desk.reviews(turn)] == [99]
    assert all("Looks like fraud" in result["error"]["message"] for result in results_in(model.requests[2]))
    assert calls(desk, tag) == []


def test_two_approvals_need_two_people_and_an_edit_voids_the_first(desk):
    run = desk.run("wire", {"tag": (tag := fresh()), "amount": 10}, user="u1")
    (review,) = desk.reviews(run)
    first, second = reviewer(desk, "r1"), reviewer(desk, "r2", queues=["directors"])
    assert decide(desk, review, reviewer(desk, "u1"), decision="approve").json()["code"] == "own_request"
    assert decide(desk, review, reviewer(desk, "r3", queues=["other"]), decision="approve").status_code == 403
    assert [decide(desk, review, first, decision="approve").json()["status"] for _ in range(2)] == ["open", "open"]
    assert decide(desk, review, second, decision="approve", edits={"amount": 5}).json()["status"] == "open"
    assert decide(desk, review, first, decision="approve", revision=2).json()["status"] == "approved"
    assert desk.settled(run)["output"] == 5 and len(calls(desk, tag)) == 1


def test_decimals_stay_exact_from_input_to_template_to_edit_to_tool(desk):
    run = desk.run("claim", {"tag": (tag := fresh()), "amount": 0.3})
    (review,) = desk.reviews(run)
    assert '"amount":0.33,' in desk.http.get(f"/v1/reviews/{review['id']}").text
    assert decide(desk, review, decision="approve", edits={"tag": "x"}).status_code == 422
    body = b'{"decision": "approve", "edits": {"amount": 0.10000000000000000010}}'
    desk.http.post(f"/v1/reviews/{review['id']}/decision", content=body, headers={"Content-Type": "application/json"})
    assert steps_of(desk.settled(run))["check"]["output"]["by"] == "key root"
    assert [call["amount"] for call in calls(desk, tag)] == ["0.10000000000000000010"]


def test_a_rejection_blocks_its_targets_whatever_else_fires_into_them(desk):
    run = desk.run("claim", {"tag": (tag := fresh()), "amount": 1}, locale="zh-CN")
    assert steps_of(run)["check"]["status"] == "waiting"
    desk.decide(desk.reviews(run)[0], "reject", comment="{{ 7 * 7 }}")
    run = desk.settled(run)
    assert (run["output"], run["reply"]["content"]) == ({"paid": None}, "不行：{{ 7 * 7 }}")
    assert steps_of(run)["paid"]["status"] == "skipped" and calls(desk, tag) == []


def test_a_draft_under_review_is_not_shown_and_a_rejected_one_never_is(desk, model):
    model.script("A rude draft.")
    with streaming(desk, name := fresh(), "write", **as_role("draft")) as response:
        events = list(events_of(response))
    desk.decide(desk.reviews(events[-1])[0], "reject")
    assert (text_shown(events), desk.settled(events[-1])["reply"]) == ("", None)
    assert [message["content"] for message in transcript(desk, name)] == [
        "write",
        "Your request is waiting for approval from our team. You can go on writing meanwhile.",
        "Your request was not approved.",
    ]


def test_a_deadline_rejects_or_escalates(desk):
    run = desk.run("deadlines")
    until(lambda: [review["queue"] for review in desk.reviews(run)] == ["managers"])
    desk.decide(desk.reviews(run)[0], "approve")
    steps = steps_of(desk.settled(run))
    assert (steps["lapses"]["status"], steps["climbs"]["status"]) == ("rejected", "completed")
