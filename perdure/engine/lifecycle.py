"""How a run is accepted, begins, and is asked to stop."""

from dataclasses import dataclass
from typing import Literal

from msgspec import structs

from perdure.spec.errors import Conflict
from perdure.spec.messages import Message
from perdure.store import inbox, runs, steps, tables, threads, waits, workspaces
from perdure.store.endings import TERMINATED, Ending, finish, request_cancel
from perdure.store.journal import last_event, writing
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx

IfBusy = Literal["queue", "reject", "interrupt"]
MAX_QUEUED = 100


@dataclass
class Accepted:
    thread: Thread
    run: Run
    # None where an earlier request with the same id made the run, and work on it has begun.
    entry: inbox.Entry | None
    # The run's events come after this one.
    after: int
    # It stands behind a turn that waits for a person, or its conversation is paused.
    blocked: bool
    resent: bool = False


def accept(tx: Tx, thread: Thread, run: Run, if_busy: IfBusy = "queue") -> Accepted:
    threads.lock(tx, thread.id)
    total, still_open = runs.counts(tx, thread.id)
    ahead = runs.first_open(tx, thread.id) if still_open else None
    blocked = thread.paused or bool(ahead and ahead.status == "waiting" and (ahead.halted or if_busy != "interrupt"))
    run.number = total + 1
    if not tx.insert_new(tables.runs, structs.asdict(run)):
        run = runs.get(tx, run.id)
        entry = inbox.post(tx, thread, "message", run.id) if run.status == "queued" else None
        return Accepted(thread, run, entry, 0, blocked and run.status == "queued", resent=True)
    if run.number > 1:
        tx.update(tables.threads, thread.id, active_at=run.created_at)
    if ahead and if_busy == "reject":
        raise Conflict("conversation_busy", f"Turn {ahead.id} is still {ahead.status}.")
    if ahead and if_busy == "interrupt":
        request_cancel(tx, ahead)
    elif still_open > MAX_QUEUED:
        raise Conflict("queue_full", f"This conversation already has {MAX_QUEUED} messages in line.")
    return Accepted(thread, run, inbox.post(tx, thread, "message", run.id), last_event(tx, thread.id), blocked)


def requeue(tx: Tx, run: Run, **changes: object) -> None:
    cleared = dict.fromkeys(("execution", "cancelled_at", "parked", "reply", "output", "error", "ended_at"))
    fresh = {"status": "queued", "unwinding": False, "paused": False, "redo": False, "retries": run.retries + 1}
    with writing(tx, run) as journal:
        journal.change(**cleared | fresh | changes)
    inbox.post(tx, threads.get(tx, run.thread_id), "message", run.id)


def withdraw(tx: Tx, accepted: Accepted) -> bool:
    """Takes back a run that was never acknowledged, unless work on it has begun or another stands behind it."""
    threads.lock(tx, accepted.thread.id)
    last = runs.last(tx, accepted.thread.id)
    if accepted.resent or accepted.entry is None or not inbox.is_only_one(tx, accepted.entry):
        return False
    if last.id != accepted.run.id or last.status != "queued":
        return False
    inbox.remove(tx, [accepted.entry.id])
    is_empty = last.number == 1 and not workspaces.listing(tx, last.thread_id)
    table, row_id = (tables.threads, last.thread_id) if is_empty else (tables.runs, last.id)
    tx.run(table.delete().where(table.c.id == row_id))
    return True


def begin_next(tx: Tx, thread_id: str, execution: str) -> tuple[Thread, Run | None]:
    """The run that this workflow should work on. Asking again gives the same one."""
    threads.lock(tx, thread_id)
    thread = threads.get(tx, thread_id)
    while (run := runs.first_open(tx, thread_id)) and run.execution != execution:
        if run.execution:
            finish(tx, run, Ending("failed", error=TERMINATED))
            continue
        if thread.paused and not run.halted:
            return thread, None
        with writing(tx, run) as journal:
            journal.change(status="running", execution=execution)
            if thread.notes:
                journal.change(notes=thread.notes)
            if run.conversation is not None and not run.retries:
                journal.say(Message("user", "input", run.owner, run.input, run.metadata))
            journal.emit("turn.started", run.public())
        if not thread.held_by or run.retries:
            break
        tx.update(tables.runs, run.id, form={"held": True})
        finish(tx, run, Ending("completed"))  # A person will answer.
    return thread, run


def report_wait(tx: Tx, run_id: str, keys: list[str]) -> None:
    with writing(tx, runs.get(tx, run_id)) as journal:
        if journal.run.ended_at is None:
            journal.change(parked=keys, usage=steps.total_usage(tx, run_id))
            waits.settle(journal)


def abandon(tx: Tx, thread: Thread, run: Run, status: str) -> None:
    """Ends a run whose workflow is gone, and wakes a new one for the messages behind it."""
    threads.lock(tx, thread.id)
    if run.execution and runs.get(tx, run.id).retries == run.retries:
        finish(tx, run, Ending(status, error=TERMINATED))
    if (following := runs.first_open(tx, thread.id)) and not thread.paused:
        inbox.post(tx, thread, "message", following.id)
