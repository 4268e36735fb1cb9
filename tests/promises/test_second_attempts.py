"""A second attempt neither repeats what stands, nor passes it off as what is wanted now."""

import pytest

from perdure.testing import Call, until
from tests.support import ROOT, calls, fresh, role_asked


@pytest.fixture(scope="module")
def payroll(start):
    with start(ROOT / "tests" / "apps" / "payroll") as served:
        yield served


def books(payroll, user):
    return sorted((call["to"], call["amount"]) for call in calls(payroll, user))


def lines(**amounts):
    return [{"to": name, "amount": amount} for name, amount in amounts.items()]


def open_review(payroll, run):
    return until(lambda: [review for review in payroll.reviews(run) if review["status"] == "open"])[0]


def wait_for(payroll, run, status):
    until(lambda: payroll.get(f"/v1/runs/{run['id']}")["status"] == status)


def refused_and_retried(payroll, flow, input=None):
    user = fresh()
    run = payroll.run(flow, input or {}, user=user)
    payroll.decide(open_review(payroll, run), "approve")
    wait_for(payroll, run, "failed")
    payroll.post(f"/v1/runs/{run['id']}/retry")
    return user, run, open_review(payroll, run)


@pytest.mark.parametrize("amounts", [{"bob": 20, "cy": 30}, {"cy": 30, "bob": 20, "ann": 10}])
def test_the_lines_of_a_batch_are_paid_once_however_they_are_moved(payroll, amounts):
    user, run, review = refused_and_retried(payroll, "batch", {"lines": lines(ann=10, bob=9000, cy=30)})
    assert '"ann"' in review["reason"]
    payroll.decide(review, "approve", edits={"lines": lines(**amounts)})
    if "ann" not in amounts:
        question = open_review(payroll, run)
        assert question["kind"] == "already_done"
        payroll.decide(question, "retry")
    wait_for(payroll, run, "completed")
    assert books(payroll, user) == [("ann", 10), ("bob", 20), ("cy", 30)]


@pytest.mark.parametrize("flow", ["by_tool", "by_start", "by_publish", "by_flow"])
@pytest.mark.parametrize(("decision", "added"), [("done", []), ("retry", [("first", 7)])])
def test_a_person_chooses_when_a_step_was_done_with_other_values(payroll, flow, decision, added):
    user, run, review = refused_and_retried(payroll, flow)
    until(lambda: books(payroll, user))
    payroll.decide(review, "approve", edits={"first": 7, "second": 2})
    question = open_review(payroll, run)
    assert (question["kind"], books(payroll, user)) == ("already_done", [("first", 1)])
    payroll.decide(question, decision)
    wait_for(payroll, run, "completed")
    until(lambda: len(books(payroll, user)) >= 2 + len(added))
    assert books(payroll, user) == [("first", 1), *added, ("second", 2)]


@pytest.mark.parametrize("flow", ["by_tool", "by_start", "by_publish", "by_flow"])
def test_nobody_is_asked_about_a_step_whose_values_are_the_same(payroll, flow):
    user, run, review = refused_and_retried(payroll, flow)
    until(lambda: books(payroll, user))
    payroll.decide(review, "approve", edits={"second": 2})
    wait_for(payroll, run, "completed")
    assert books(payroll, user) == [("first", 1), ("second", 2)]


def test_a_review_inside_a_sub_flow_asks_again_when_its_values_were_refused(payroll):
    user, run, review = refused_and_retried(payroll, "assessed")
    payroll.decide(review, "approve", edits={"second": 2})
    wait_for(payroll, run, "completed")
    assert books(payroll, user) == [("second", 2)]


def test_dropping_a_question_undoes_what_it_can_and_reports_the_rest(payroll):
    user = fresh()
    payroll.say(user, "book", user=user)
    turn = payroll.say(user, "cancel")
    assert books(payroll, user) == [("deposit", 50), ("hold", -1), ("hold", 1)]
    assert turn["effects"] == [{"tool": "hold", "status": "undone"}, {"tool": "pay", "status": "stands"}]


def test_a_model_cannot_get_round_a_rejection_by_delegating(payroll, model):
    moves = {
        "agent": [Call("refund", amount=200), Call("ask_billing", task="Refund 100."), "Done."],
        "billing": [Call("refund", amount=100), "Done."],
    }
    model.respond = lambda request: moves[role_asked(request)].pop(0)
    user = fresh()
    turn = payroll.say(user, "Refund me.", user=user)
    payroll.decide(open_review(payroll, turn), "reject")
    second = open_review(payroll, turn)
    assert (second["values"], books(payroll, user)) == ({"amount": 100}, [])
