"""Going on from the store when Temporal's state is gone, or the store has been set back."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from perdure.engine.journal import writing
from perdure.engine.runs import endings, lifecycle
from perdure.engine.runs.endings import Ending
from perdure.spec.data.replies import ErrorInfo
from perdure.store import tables as t
from perdure.store.access import audit
from perdure.store.knowledge import jobs
from perdure.store.transaction import Tx, new_id
from perdure.store.work import outbox, runs, threads
from perdure.store.work.runs import Run

# What became of a workflow. Someone meant to stop one that was terminated or cancelled.
Fate = Literal["terminated", "cancelled", "lost"]
TERMINATED = ErrorInfo(code="workflow_terminated", message="The workflow was ended in Temporal before this finished.")


def _follow_fate(tx: Tx, seen: Run, fate: Fate) -> Run | None:
    """The run, if it is still open on the workflow that has gone."""
    threads.lock(tx, seen.thread_id)
    run = runs.get(tx, seen.id)
    if (
        run.has_ended
        or not run.progress.execution
        or (run.progress.execution, run.progress.retries) != (seen.progress.execution, seen.progress.retries)
    ):
        return None
    if fate == "cancelled":
        endings.request_cancel(tx, run)
    if fate != "lost":
        endings.end(tx, run, Ending("failed", error=run.result.error or TERMINATED))
    return run if not run.has_ended else None


def revive(tx: Tx, seen: Run, fate: Fate) -> None:
    """Wakes a new workflow for a run that has none, and for the messages behind it."""
    _follow_fate(tx, seen, fate)
    thread = threads.get(tx, seen.thread_id)
    if (following := runs.first_open(tx, thread.id)) and (following.progress.execution or not thread.paused):
        outbox.post(tx, thread, "message", following.id)


def adopt(tx: Tx, seen: Run, fate: Fate, execution: str) -> None:
    """Gives the run to a new workflow, which finds its steps recorded and goes on after them."""
    if run := _follow_fate(tx, seen, fate):
        with writing(tx, run) as journal:
            journal.change(execution=execution, status="running", parked=None)


@dataclass
class Restored:
    open_runs: int
    revoked_keys: int


def after_restore(tx: Tx, keep_keys: bool) -> Restored:
    """Puts every open run on a new workflow, since Temporal's own state is now later than the store's, or gone.

    Any work may have gone on after the backup, so it asks a person before an effect that its ledger lacks. And any key
    may have been revoked since.
    """
    now = time.time()
    for name, value in {"queue": new_id()[-12:], "restored_at": repr(now)}.items():
        tx.run(t.facts.delete().where(t.facts.c.name == name))
        tx.insert(t.facts, {"name": name, "value": value})
    tx.run(t.threads.update().values(epoch=t.threads.c.epoch + 1))
    tx.run(t.outbox.delete().where(t.outbox.c.workflow != "announce"))
    tx.run(t.claims.delete())
    tx.run(t.sessions.delete())
    tx.run(t.runs.update().values(restored=True))
    tx.run(t.effects.update().where(t.effects.c.state.in_(("started", "unanswered"))).values(state="doubted"))
    revoked = 0 if keep_keys else tx.run(t.keys.update().where(t.keys.c.revoked_at.is_(None)).values(revoked_at=now))

    still_open = [runs.from_row(row) for row in tx.rows(select(*runs.COLUMNS).where(t.runs.c.ended_at.is_(None)))]
    for run in still_open:
        progress = run.progress
        lifecycle.requeue(
            tx,
            run,
            cancelled_at=progress.cancelled_at,
            unwinding=progress.unwinding,
            paused=progress.paused,
            error=run.result.error,
            retries=progress.retries + bool(progress.execution),
        )
    for job in jobs.unfinished(tx):
        jobs.restart(tx, job.job_id, job.tenant)
    for row in tx.rows(select(t.audit.c.tenant).distinct()):
        audit.note(tx, row.tenant, "store.restored", None, keys_kept=keep_keys)
    return Restored(len(still_open), revoked)
