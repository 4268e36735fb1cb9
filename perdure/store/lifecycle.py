"""How a run moves from queued to its end."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import structs

from perdure.spec.errors import Conflict
from perdure.spec.messages import Message, failure, result_message
from perdure.spec.steps import step_key
from perdure.spec.values import Json
from perdure.store import effects, inbox, reviews, runs, steps, tables, threads
from perdure.store.journal import Journal, last_event, newest_messages, writing
from perdure.store.live import stop_topic
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx

IfBusy = Literal["queue", "reject", "interrupt"]
MAX_QUEUED = 100
TERMINATED = {"code": "workflow_terminated", "message": "The workflow was ended in Temporal before this finished."}


@dataclass
class Accepted:
    thread: Thread
    run: Run
    # None where an earlier request with the same id made the run, and work on it has begun.
    entry: inbox.Entry | None
    # The run's events come after this one.
    after: int
    # It stands behind a turn that waits for a person.
    blocked: bool
    resent: bool = False


@dataclass
class Ending:
    status: str
    reply: Message | None = None
    output: Any = None
    error: Json | None = None


def accept(tx: Tx, thread: Thread, run: Run, if_busy: IfBusy = "queue") -> Accepted:
    threads.lock(tx, thread.id)
    total, still_open = runs.counts(tx, thread.id)
    ahead = runs.first_open(tx, thread.id) if still_open else None
    blocked = bool(ahead and ahead.status == "waiting" and not ahead.halted and if_busy != "interrupt")
    run.number = total + 1
    if not tx.insert_new(tables.runs, structs.asdict(run)):
        run = runs.get(tx, run.id)
        entry = inbox.post(tx, thread, "message", run.id) if run.status == "queued" else None
        return Accepted(thread, run, entry, 0, blocked and run.status == "queued", resent=True)
    if ahead and if_busy == "reject":
        raise Conflict("conversation_busy", f"Turn {ahead.id} is still {ahead.status}.")
    if ahead and if_busy == "interrupt":
        request_cancel(tx, thread, ahead)
    elif still_open > MAX_QUEUED:
        raise Conflict("queue_full", f"This conversation already has {MAX_QUEUED} messages in line.")
    return Accepted(thread, run, inbox.post(tx, thread, "message", run.id), last_event(tx, thread.id), blocked)


def withdraw(tx: Tx, accepted: Accepted) -> bool:
    """Takes back a run that was never acknowledged, unless work on it has begun or another stands behind it."""
    threads.lock(tx, accepted.thread.id)
    last = runs.last(tx, accepted.thread.id)
    if accepted.resent or accepted.entry is None or not inbox.is_only_one(tx, accepted.entry):
        return False
    if last.id != accepted.run.id or last.status != "queued":
        return False
    inbox.remove(tx, [accepted.entry.id])
    table, row_id = (tables.threads, last.thread_id) if last.number == 1 else (tables.runs, last.id)
    tx.run(table.delete().where(table.c.id == row_id))
    return True


def request_cancel(tx: Tx, thread: Thread, run: Run) -> None:
    with writing(tx, run) as journal:
        if run.halted:
            return
        journal.change(cancelled_at=time.time())
        _call_off(journal)
        inbox.post(tx, thread, "cancel", run.id)


def begin_next(tx: Tx, thread_id: str, execution: str) -> Run | None:
    """The run that this workflow should work on. Asking again gives the same one."""
    threads.lock(tx, thread_id)
    while (run := runs.first_open(tx, thread_id)) and run.execution not in (None, execution):
        finish(tx, run, Ending("failed", error=TERMINATED))
    if run and run.execution is None:
        with writing(tx, run) as journal:
            journal.change(status="running", execution=execution)
            if run.conversation is not None:
                journal.say(Message("user", "input", run.owner, run.input, run.metadata))
            journal.emit("turn.started", run.public())
    return run


def report_wait(tx: Tx, run_id: str, review_ids: list[str]) -> None:
    with writing(tx, runs.get(tx, run_id)) as journal:
        still_open = {review.id for review in reviews.of_run(tx, run_id) if review.status == "open"}
        if journal.run.status == "running" and not journal.run.halted and still_open.issuperset(review_ids):
            journal.change(status="waiting", usage=steps.total_usage(steps.outline(tx, run_id)))
            journal.emit("turn.waiting", journal.run.public())


def abandon(tx: Tx, thread: Thread, run: Run, status: str) -> None:
    """Ends a run whose workflow is gone, and wakes a new one for the messages behind it."""
    if run.execution:
        finish(tx, run, Ending(status, error=TERMINATED))
    if following := runs.first_open(tx, thread.id):
        inbox.post(tx, thread, "message", following.id)


def finish(tx: Tx, run: Run, ending: Ending, usage: Json | None = None) -> None:
    with writing(tx, run) as journal:
        if run.ended_at is not None:
            return
        if run.cancelled_at and ending.status != "completed":
            ending = Ending("cancelled")
        reply = ending.reply
        if ending.status != "completed":
            _wind_up(journal)
        if ending.status == "cancelled" and run.shown:
            reply = Message("assistant", "reply", content=run.shown, partial=True)
        journal.show(str(reply.content) if reply else "")
        if reply:
            reply.metadata = run.metadata
            journal.say(reply)
        journal.change(
            status=ending.status,
            reply=reply and {"content": reply.content, "citations": reply.citations, "partial": reply.partial},
            output=ending.output,
            error=ending.error,
            usage=usage or steps.total_usage(steps.outline(tx, run.id)),
            shown=None,
            ended_at=time.time(),
        )
        journal.emit(f"turn.{ending.status}", run.public())


def _call_off(journal: Journal) -> None:
    journal.tx.announcements.append((stop_topic(journal.run.id), None))
    for review in reviews.of_run(journal.tx, journal.run.id):
        if review.status == "open" and review.kind == "approval":
            reviews.close(journal, review, "cancelled")


def _wind_up(journal: Journal) -> None:
    """Leaves nothing dangling: no approval for a dead run, no effect unaccounted for, no call without a result."""
    tx, run = journal.tx, journal.run
    _call_off(journal)
    known: dict[str, Json] = {}
    for effect in effects.of_run(tx, run):
        if effect.result is None:
            effects.question(journal, effect, "The run ended while the tool was running.")
        unknown = "The turn ended, and this call may have taken effect. Do not repeat it; a person will check."
        known[effect.key] = effect.result or failure("outcome_unknown", unknown, "cancelled")
    asked, answered = [], set()
    for message in newest_messages(tx, run.thread_id):
        if message.run_id != run.id:
            break
        if message.type == "tool_result":
            answered.add((message.node, message.round, message.call))
        asked += [(message, call) for call in range(len(message.tool_calls))]
    cancelled = failure("cancelled", "The turn ended before this call finished.", "cancelled")
    for message, call in asked:
        if (message.node, message.round, call) not in answered:
            result = known.get(step_key(message.node, message.round, call), cancelled)
            journal.say(result_message(message, call, result))
