"""Runs that other runs start: sub-flows, which are waited for, and background flows, which report back."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from perdure.engine import lifecycle
from perdure.spec.values import Json, digest
from perdure.store import notes, threads, waits
from perdure.store.journal import writing
from perdure.store.runs import Run, find
from perdure.store.tables import runs
from perdure.store.transaction import AnyRow, Tx

_PASSES = (
    select(runs.c.id, runs.c.position, runs.c.status, runs.c.ended_at, runs.c.error)
    .where(runs.c.parent_id == bindparam("run"), runs.c.parent_key == bindparam("key"), ~runs.c.redo)
    .order_by(runs.c.position)
)
_OUTPUTS = _PASSES.with_only_columns(runs.c.output).where(runs.c.position >= bindparam("start"))


def passes(tx: Tx, run: Run, key: str) -> Sequence[AnyRow]:
    return tx.rows(_PASSES, run=run.id, key=key)


def outputs(tx: Tx, run: Run, key: str, start: int = 0) -> list[Any]:
    return [row.output for row in tx.rows(_OUTPUTS, run=run.id, key=key, start=start)]


def finished_outputs(tx: Tx, run: Run, key: str) -> dict[int, Any]:
    query = _PASSES.with_only_columns(runs.c.position, runs.c.output).where(runs.c.status == "completed")
    return {row.position: row.output for row in tx.rows(query, run=run.id, key=key)}


def inherited(parent: Run) -> Json:
    return {name: value for name, value in notes.without_summary(parent.notes or {}).items() if name != "roles"}


def offspring(tx: Tx, parent: Run, key: str, position: int, flow: str, input: Any, attached: bool, **own: Any) -> str:
    """It has its parent's user, version and metadata, and an id that a second attempt would give it too."""
    id = digest(parent.first_ran(key), key, position)
    if (earlier := find(tx, id)) and earlier.redo:
        lifecycle.requeue(tx, earlier, input=input, paused=parent.paused)
    if earlier:
        return id
    family = threads.get(tx, parent.thread_id).family if attached else ""
    thread = threads.find_or_begin(tx, parent.tenant, "flow", f"{flow}:{id}", parent.owner, family)
    run = Run.new(id, thread, flow, parent.version, parent.locale, parent.attributes, input, parent.metadata)
    run.notes = inherited(parent) or None
    for name in ("origin", "origin_id", "level", "by_end_user", "restored", "traceparent", "hops"):
        setattr(run, name, getattr(parent, name))
    for name, value in own.items():
        setattr(run, name, value)
    if attached:
        run.root_id, run.parent_id, run.parent_key, run.position = parent.root_id, parent.id, key, position
        run.paused = parent.paused
    lifecycle.accept(tx, thread, run)
    return id


def start(tx: Tx, parent: Run, key: str, flow: str, input: Any) -> str | None:
    """The id of the background run, or None if the parent takes no more steps."""
    with writing(tx, parent):
        return None if parent.halted else offspring(tx, parent, key, 0, flow, input, attached=False)


def launch(tx: Tx, parent: Run, key: str, flow: str, inputs: Mapping[int, Any], seen_ended: int) -> bool:
    """Starts these passes and parks the step. False if another pass has ended since the step looked."""
    with writing(tx, parent) as journal:
        if parent.halted or sum(row.ended_at is not None for row in passes(tx, parent, key)) != seen_ended:
            return False
        for position, input in inputs.items():
            offspring(tx, parent, key, position, flow, input, attached=True)
        waits.park(journal, key, "flow", f"flow {parent.id} {key}")
        return True


def await_all(tx: Tx, parent: Run, key: str) -> bool:
    """Parks the step on a sub-flow that is still open, if there is one."""
    with writing(tx, parent) as journal:
        child = tx.row(select(runs.c.parent_key).where(runs.c.parent_id == parent.id, runs.c.ended_at.is_(None)))
        if child:
            waits.park(journal, key, "flow", f"flow {parent.id} {child.parent_key}")
        return child is not None
