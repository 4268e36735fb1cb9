"""A proposal is a run of a built-in flow, which asks for a review and then changes the tenant's version."""

from sqlalchemy import select

from perdure.engine.runs import endings, lifecycle
from perdure.spec.values import Json
from perdure.store import tables as t
from perdure.store.memory import corrections
from perdure.store.transaction import Tx, new_id
from perdure.store.work import reviews, runs, threads
from perdure.store.work.runs import Requester, Run


def withdraw_undecided(tx: Tx, tenant: str, flow: str, subject: str) -> None:
    """A proposal is never edited, since someone may be reading it. A newer one takes its place."""
    still_open = (t.runs.c.tenant == tenant, t.runs.c.flow == flow, t.runs.c.ended_at.is_(None))
    for run in map(runs.from_row, tx.rows(select(*runs.COLUMNS).where(*still_open))):
        threads.lock(tx, run.thread_id)
        if run.metadata["subject"] == subject and not any(review.verdict for review in reviews.of_run(tx, run.id)):
            endings.request_cancel(tx, run)
            corrections.mark(tx, [c.id for c in corrections.where(tx, tenant, proposal=run.id)], "noted", None)


def propose(tx: Tx, tenant: str, version: str, flow: str, subject: str, values: Json, owner: str | None = None) -> str:
    """Returns the id of its run."""
    thread = threads.find_or_begin(tx, tenant, "flow", f"{flow}:{(id := new_id())}", owner)
    lifecycle.accept(
        tx,
        thread,
        Run.new(id, thread, flow, version, Requester(locale="en", attributes={}), values, {"subject": subject}),
    )
    return id
