"""An approval covers the values that the person saw, for one use."""

import pytest

from perdure.testing import until
from tests.support import approve_open, calls, decide_as, fresh, key, paid, refusal, transcript


@pytest.fixture(scope="module")
def reviewers(bank):
    return [key(bank, "review", subject=name) for name in ("first", "second", "third")]


def fork(bank, name, **fields):
    return bank.post(f"/v1/conversations/{name}/fork", **fields)["id"]


def current(bank, review):
    return bank.get(f"/v1/reviews/{review['id']}")


def open_claim(bank, flow="claim", amount=820):
    run = bank.run(flow, {"tag": (tag := fresh()), "amount": amount})
    return tag, run, bank.reviews(run)[0]


def test_one_approval_pays_once_however_the_conversation_is_forked(bank):
    name, tag = fresh(), f"refund {fresh()}"
    approve_open(bank, bank.say(name, tag, user="u1"))
    early = [fork(bank, name), fork(bank, name)]
    bank.say(early[0], "11")
    assert paid(bank, tag) == []
    bank.say(name, "22")
    for other in (early[1], fork(bank, name, turn=1)):
        bank.say(other, "33")
    assert paid(bank, tag) == [820]


def test_a_fork_does_not_build_again_on_a_payment(bank):
    name, tag = fresh(), f"book {fresh()}"
    bank.say(name, tag, user="u1")
    bank.say(fork(bank, name), "7")
    assert calls(bank, f"refused {tag} issue") == []


def test_a_fork_takes_an_open_question_that_rests_on_nothing(bank):
    bank.say(name := fresh(), "survey", user="u1")
    assert bank.say(fork(bank, name), "5")["reply"]["content"] == "Noted 5."
    assert bank.say(name, "6")["reply"]["content"] == "Noted 6."


def test_a_fork_still_answers_once_its_source_is_deleted(bank):
    bank.say(name := fresh(), "survey", user="u1")
    other = fork(bank, name)
    bank.http.delete(f"/v1/conversations/{name}")
    assert (
        bank.settled(bank.post(f"/v1/conversations/{other}/messages?wait=false", content="5"), 10)["status"]
        == "completed"
    )


def test_retrying_the_turn_that_answered_a_question_repeats_no_earlier_payment(bank):
    name, tag = fresh(), f"book {fresh()}"
    bank.say(name, tag, user="u1")
    turn = bank.say(name, "7")
    assert turn["status"] == "failed" and len(calls(bank, f"released {tag} hold")) == 1
    bank.post(f"/v1/runs/{turn['id']}/retry")
    assert bank.settled(turn)["status"] == "completed"
    assert [paid(bank, f"{tag} {part}") for part in ("deposit", "fees", "issue")] == [[1], [2], [3]]
    assert len(calls(bank, f"{tag} hold")) == 2


def test_an_approval_of_values_that_have_changed_is_refused_and_its_comment_is_kept(bank, reviewers):
    tag, run, review = open_claim(bank)
    edited = decide_as(bank, reviewers[0], review, "approve", edits={"amount": 8200}).json()
    for seen in ({}, {"revision": 1}):
        stale = decide_as(bank, reviewers[1], review, "approve", comment="820 is right.", **seen)
        assert refusal(stale) == (409, "stale_revision")
    assert (review["revision"], edited["revision"], paid(bank, tag)) == (1, 2, [])
    assert [(c["by"], c["text"]) for c in current(bank, review)["comments"]] == [("second", "820 is right.")]

    assert decide_as(bank, reviewers[1], review, "approve", revision=2).json()["status"] == "approved"
    assert bank.settled(run)["status"] == "completed" and paid(bank, tag) == [8200]


def test_a_resent_decision_changes_nothing_and_any_other_says_that_it_was_not_taken(bank, reviewers):
    _, _, review = open_claim(bank)
    edit = {"edits": {"amount": 700}, "comment": "Less the tip.", "revision": 1}
    first = decide_as(bank, reviewers[0], review, "approve", **edit).json()
    assert decide_as(bank, reviewers[0], review, "approve", **edit).json() == first
    again = decide_as(bank, reviewers[0], review, "approve", revision=2, comment="Checked twice.")
    assert refusal(again) == (409, "already_approved")

    decide_as(bank, reviewers[1], review, "approve", revision=2, edits={"amount": 600})
    assert refusal(decide_as(bank, reviewers[0], review, "approve", **edit)) == (409, "stale_revision")
    decide_as(bank, reviewers[0], review, "approve", revision=3)
    late = decide_as(bank, reviewers[2], review, "approve", revision=3, comment="I agree.")
    assert refusal(late) == (409, "already_decided")
    closed = current(bank, review)
    assert closed["values"] == {"amount": 600} and len(closed["decisions"]) == 3
    assert [comment["text"] for comment in closed["comments"]] == ["Checked twice.", "I agree."]


def test_a_default_does_not_approve_one_persons_edit(bank, reviewers):
    tag, run, review = open_claim(bank, "lenient_claim")
    decide_as(bank, reviewers[0], review, "approve", edits={"amount": 8200})
    until(lambda: bank.settled(run)["ended_at"])
    assert (current(bank, review)["status"], paid(bank, tag)) == ("expired", [])


@pytest.mark.parametrize("flow", ["claim", "wire"])
def test_a_value_that_the_tool_refused_goes_back_to_the_review(bank, reviewers, flow):
    def approve(review, amount):
        edited = decide_as(bank, reviewers[0], review, "approve", edits={"amount": amount}).json()
        if edited["status"] == "open":
            decide_as(bank, reviewers[1], review, "approve", revision=edited["revision"])

    tag, run, review = open_claim(bank, flow)
    approve(review, 50_000)
    assert bank.settled(run)["error"]["code"] == "above_cover"
    bank.post(f"/v1/runs/{run['id']}/retry")
    (again,) = bank.reviews(bank.settled(run))
    assert again["values"]["amount"] == 820 and "more than the policy covers" in again["reason"]
    approve(again, 900)
    assert bank.settled(run)["status"] == "completed" and paid(bank, tag) == [900]
    assert current(bank, review)["status"] == "approved"


def test_a_fork_cannot_take_the_id_of_a_conversation_with_no_turns(bank):
    theirs, mine = fresh(), fresh()
    bank.http.post(f"/v1/conversations/{theirs}/files", files={"file": ("a.txt", b"a")}, data={"user": "u2"})
    bank.say(mine, "survey", user="u1")
    assert refusal(bank.http.post(f"/v1/conversations/{mine}/fork", json={"id": theirs})) == (409, "name_taken")
    assert transcript(bank, theirs) == []
