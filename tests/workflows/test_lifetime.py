"""Long conversations: continue-as-new, idle close, and what the history holds."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from temporalio.client import WorkflowExecutionStatus

from perdure.testing import Call, Say, until, user_text
from tests.recording import histories_of, replay
from tests.support import DESK, as_role, calls, fresh, said_in, send_only, transcript, workflow_of


def parrot(request):
    return f"re: {user_text(request)}"


def test_an_idle_conversation_closes_and_resumes_from_the_store(start, model):
    model.respond = parrot
    with start(DESK, idle_timeout=0.2) as desk:
        desk.say("c", "my name is u1")
        handle = workflow_of(desk, "c")
        until(lambda: desk.wait(handle.describe()).status == WorkflowExecutionStatus.COMPLETED)
        assert desk.say("c", "who am I?")["status"] == "completed"
        assert desk.get("/v1/conversations/c")["turns"] == 2
    assert said_in(model.requests[1])[0] == "my name is u1"


@pytest.mark.parametrize(
    "options",
    [{"max_history_events": 10}, {"idle_timeout": 0.001}],
    ids=str,
)
def test_messages_and_decisions_that_race_a_new_run_apply_once(start, model, options):
    def respond(request):
        last = request["messages"][-1]
        if last["role"] == "user" and user_text(request).startswith("pay"):
            return [Call("pay", tag=user_text(request), amount=amount) for amount in (200, 300)]
        return "paid" if last["role"] == "tool" else parrot(request)

    def converse(name):
        pauses, texts = random.Random(name), [f"{'pay' if n % 4 == 1 else 'say'}-{name}-{n}" for n in range(10)]
        for text in texts:
            # The server fires no timer in under a second, so an idle close comes about two seconds after a turn.
            time.sleep(pauses.uniform(1.8, 2.4) if "idle_timeout" in options and text[-1] in "258" else 0)
            turn = send_only(desk, name, text)
            for review in desk.reviews(desk.settled(turn)) if text.startswith("pay") else ():
                desk.decide(review, "approve")
        desk.settled(turn)
        said = [message["content"] for message in transcript(desk, name) if message["type"] in ("input", "reply")]
        assert said == [part for text in texts for part in (text, "paid" if text[:3] == "pay" else f"re: {text}")]
        assert [len(calls(desk, text)) for text in texts[1::4]] == [2, 2, 2]
        return histories_of(desk, workflow_of(desk, name).id)

    model.respond = respond
    with start(DESK, **options) as desk, ThreadPoolExecutor(3) as pool:
        histories = [history for runs in pool.map(converse, "abc") for history in runs]
    assert len(histories) > 3
    replay(histories)


def test_a_thousand_turns_cost_the_same_at_the_end_as_at_the_start(start, model, monkeypatch):
    """Counted, and not timed: SQL statements and rows, prompt bytes, and history bytes."""
    from perdure.store.transaction import Tx

    work, rows = [0], Tx.rows

    def counted(self, statement, /, **params):
        found = rows(self, statement, **params)
        work[0] += 1 + len(found)
        return found

    monkeypatch.setattr(Tx, "rows", counted)
    model.respond, marks = lambda request: "Noted.", []
    with start(DESK) as desk:
        for number in range(1000):
            assert desk.say("long", f"Message {number:04}", **as_role("small"))["status"] == "completed"
            marks.append(work[0])
        histories = histories_of(desk, workflow_of(desk, "long").id)
        assert len(transcript(desk, "long")) == 2000
    assert marks[999] - marks[699] < 1.2 * (marks[399] - marks[99])
    # The window slides in steps, so a prompt is largest just before each.
    sizes = [len(str(request)) for request in model.requests]
    assert max(sizes[100:]) <= max(sizes[:100])
    assert len(histories) > 1 and max(len(history.events) for history in histories) < 4200
    inputs = [history.events[0].ByteSize() for history in histories[1:]]
    assert max(inputs) < 3000


def test_a_stranger_can_read_a_turn_in_the_history(desk, model):
    model.script([Call("echo", tag="t"), Call("pay", tag="t", amount=500)], Say("a b c", pause=0.5))
    turn = desk.say(name := fresh(), "Please pay me", user="u1")
    desk.decide(desk.reviews(turn)[0], "approve")
    desk.settled(turn)
    handle = workflow_of(desk, name)
    assert handle.id.startswith(f"default:u1:{name}:")

    def told():
        (history,) = histories_of(desk, handle.id)
        lines = []
        for event in history.events:
            details = event.marker_recorded_event_attributes.details
            lines += [payload.data.decode() for key in details for payload in details[key].payloads]
            lines.append(event.activity_task_scheduled_event_attributes.activity_type.name)
            lines += [p.data.decode() for p in event.activity_task_completed_event_attributes.result.payloads]
        return '"status":"completed"' in (text := "\n".join(lines)) and text

    text = until(told)
    for words in (
        "begin turn",
        "Please pay me",
        "model agent",
        "calls echo, pay",
        "tool pay",
        '"wait"',
        "a b c",
    ):
        assert words in text
