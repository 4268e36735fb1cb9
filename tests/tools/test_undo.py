"""Undo, reconcile, retry and reset: the ledger at work."""

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1.failed_cause_pb2 import WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure.testing import Call, Refuse, until
from tests.recording import histories_of
from tests.support import calls, fresh, open_gate, transcript, workflow_of


@pytest.fixture
def desk(either_desk):
    return either_desk


def story(desk, tag):
    return [f"{'+' if 'did' in c else '-'}{c.get('did', c.get('undid')).partition('.')[2]}" for c in calls(desk, tag)]


DONE, UNDONE = ["+flight", "+hotel", "+car"], ["-car", "-hotel", "-flight"]


def test_a_failure_undoes_in_reverse_order_and_a_retry_redoes_only_what_was_undone(desk):
    run = desk.run("trip", {"tag": (tag := fresh())})
    assert (run["status"], run["error"]["node"], story(desk, tag)) == ("failed", "charge", DONE + UNDONE)
    assert calls(desk, tag)[-1]["result"] == {"calls": 1}
    retry = {"url": f"/v1/runs/{run['id']}/retry", "headers": {"Idempotency-Key": "r"}}
    assert [desk.http.post(**retry).status_code for _ in range(2)] == [200, 200]
    assert (desk.settled(run)["status"], story(desk, tag)) == ("completed", DONE + UNDONE + DONE)
    assert (len(calls(desk, f"{tag}-mail")), len(calls(desk, f"{tag}-charge"))) == (1, 2)
    assert desk.http.post(retry["url"]).json()["code"] == "not_failed"


def test_cancel_undoes_too(desk):
    run = desk.run("trip", {"tag": (tag := fresh()), "review": True})
    assert desk.post(f"/v1/runs/{run['id']}/cancel")["status"] == "cancelled"
    assert (story(desk, tag), desk.reviews(run)) == (DONE + UNDONE, [])


@pytest.mark.parametrize(
    ("mode", "decision", "undos"), [("refuse_first", "retry", 2), ("raise", "done", 1), ("raise", "failed", 1)]
)
def test_a_failed_undo_goes_to_a_person(desk, mode, decision, undos):
    run = desk.run("trip", {"tag": (tag := fresh()), "undo_mode": mode})
    (review,) = desk.reviews(run)
    assert (run["status"], review["kind"], review["node"], review["tool"]) == (
        "waiting",
        "undo_failed",
        "flight",
        "book",
    )
    desk.decide(review, decision)
    assert desk.settled(run)["error"]["node"] == "charge"
    assert story(desk, tag).count("-flight") == undos


@pytest.mark.parametrize(("decision", "told"), [("done", ["+x", "-x"]), ("failed", ["+x"])])
def test_an_undo_waits_to_learn_whether_there_is_anything_to_undo(desk, decision, told):
    run = desk.run("leg", {"tag": f"{(tag := fresh())}.x", "mode": "raise"})
    assert desk.post(f"/v1/runs/{run['id']}/cancel")["status"] == "waiting"
    desk.decide(desk.reviews(run)[0], decision, result={"calls": 1} if decision == "done" else None)
    assert (desk.settled(run)["status"], story(desk, tag)) == ("cancelled", told)


def test_a_turn_that_fails_undoes_its_calls_and_says_so(desk, model):
    tag = name = fresh()
    model.script(Call("book", tag=f"{tag}.x"), Refuse(401), "Sorry.")
    assert desk.say(name, "book it")["status"] == "failed"
    assert story(desk, tag) == ["+x", "-x"]
    desk.say(name, "well?")
    assert "book was undone" in model.requests[2]["messages"][-2]["content"]


def test_a_failed_turn_is_retried_without_repeating_its_calls(desk, model):
    model.script(Call("send", tag=(tag := fresh())), Refuse(401), "Sent.")
    turn = desk.say(name := fresh(), "send it")
    desk.post(f"/v1/runs/{turn['id']}/retry")
    assert desk.settled(turn)["reply"]["content"] == "Sent." and len(calls(desk, tag)) == 1
    assert [message["role"] for message in transcript(desk, name)] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize(
    ("verdict", "status", "output", "count"),
    [
        ("done", "completed", {"calls": 99}, 1),
        ("again", "completed", {"calls": 2}, 2),
        ("failed", "failed", None, 1),
        ("", "waiting", None, 1),
    ],
)
def test_reconcile_asks_the_other_system_before_a_person(desk, verdict, status, output, count):
    run = desk.run("transfer", {"tag": (tag := fresh()), "verdict": verdict})
    assert (run["status"], run["output"], len(calls(desk, tag))) == (status, output, count)
    assert len(desk.reviews(run)) == (status == "waiting")


def test_a_temporal_reset_repeats_no_effect(desk, model):
    tag = fresh()
    model.script(Call("send", tag=tag), Call("pay", tag=tag, amount=500), "Done.")
    turn = desk.say(name := fresh(), "send, then pay")
    handle = workflow_of(desk, name)

    def reset():
        events = histories_of(desk, handle.id)[-1].events
        first_task = next(e.event_id for e in events if e.HasField("workflow_task_completed_event_attributes"))
        request = ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=first_task,
            request_id=fresh(),
        )
        desk.wait(desk.stack.temporal.workflow_service.reset_workflow_execution(request))

    reset()
    (review,) = desk.reviews(turn)
    desk.decide(review, "approve")
    assert desk.settled(turn)["reply"]["content"] == "Done."
    reset()
    model.script("Still here.")
    assert desk.say(name, "hello")["reply"]["content"] == "Still here."
    causes = [{e.workflow_task_failed_event_attributes.cause for e in h.events} for h in histories_of(desk, handle.id)]
    assert len(calls(desk, tag)) == 2 and sum(WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW in run for run in causes) == 2


def test_cancelling_a_batch_stops_its_passes(desk):
    run = desk.post("/v1/runs", flow="batch", input={"tag": (tag := fresh()), "items": [""] * 5, "gate": tag})
    until(lambda: calls(desk, f"{tag}-0") and calls(desk, f"{tag}-1"))
    desk.http.post(f"/v1/runs/{run['id']}/pause")
    open_gate(desk, tag)
    assert desk.settled(run)["paused"]
    assert desk.post(f"/v1/runs/{run['id']}/cancel")["status"] == "cancelled"
    assert calls(desk, f"{tag}-2") == []
