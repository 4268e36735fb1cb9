"""Runs that other runs start: sub-flows, which are waited for, and background flows, which report back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs
from sqlalchemy import bindparam, select

from perdure.engine.journal import writing
from perdure.engine.runs import lifecycle, notes, waits
from perdure.spec.data.notes import MessageOrigin, Notes
from perdure.spec.data.steps import node_of
from perdure.spec.values import digest
from perdure.store.tables import runs
from perdure.store.transaction import AnyRow, Tx
from perdure.store.work import threads
from perdure.store.work.runs import Run, children, find

# The position of a pass that a retry no longer wants. It stays its parent's, to be reported and undone.
SET_ASIDE = -1
_PASSES = (
    select(runs.c.id, runs.c.position, runs.c.status, runs.c.ended_at, runs.c.error)
    .where(runs.c.parent_id == bindparam("run"), runs.c.parent_key == bindparam("key"), ~runs.c.redo)
    .where(runs.c.position >= 0)
    .order_by(runs.c.position)
)
_OUTPUTS = _PASSES.with_only_columns(runs.c.output).where(runs.c.position >= bindparam("start"))


class Sent(NamedTuple):
    """The message that a run answers, and the level at which it may work."""

    message: MessageOrigin
    level: int


def passes(tx: Tx, run: Run, key: str) -> Sequence[AnyRow]:
    return tx.rows(_PASSES, run=run.id, key=key)


def outputs(tx: Tx, run: Run, key: str, start: int = 0) -> list[Any]:
    return [row.output for row in tx.rows(_OUTPUTS, run=run.id, key=key, start=start)]


def finished_outputs(tx: Tx, run: Run, key: str) -> dict[int, Any]:
    query = _PASSES.with_only_columns(runs.c.position, runs.c.output).where(runs.c.status == "completed")
    return {row.position: row.output for row in tx.rows(query, run=run.id, key=key)}


def inherited(parent: Run) -> Notes:
    return notes.only(parent.notes, "entities", "snapshot", "message")


def child_id(parent: Run, key: str, position: int) -> str:
    """A second attempt at the step gives the same one."""
    return digest(parent.first_ran(key), key, position)


def start_child_run(
    tx: Tx,
    id: str,
    parent: Run,
    key: str,
    position: int,
    flow: str,
    input: Any,
    attached: bool,
    sent: Sent | None = None,
) -> str:
    """It has its parent's user, version and metadata. An `attached` run is a sub-flow, which its parent waits for."""
    if (earlier := find(tx, id)) and earlier.progress.redo:
        lifecycle.requeue(tx, earlier, paused=parent.progress.paused)
    if earlier:
        return id
    family = threads.get(tx, parent.thread_id).family if attached else ""
    thread = threads.find_or_begin(tx, parent.tenant, "flow", f"{flow}:{id}", parent.owner, family)
    run = Run.new(id, thread, flow, parent.version, structs.replace(parent.requester), input, parent.metadata)
    run.origin = parent.origin
    run.origin_id = parent.origin_id
    run.traceparent = parent.traceparent
    run.hops = parent.hops
    run.progress.restored = parent.progress.restored
    run.context.notes = inherited(parent) or None
    if sent:
        run.hops = sent.message["hops"]
        run.requester.level = sent.level
        run.context.notes = run.notes | {"message": sent.message}
    if attached:
        run.root_id = parent.root_id
        run.parent_id = parent.id
        run.parent_key = key
        run.position = position
        run.progress.paused = parent.progress.paused
    else:
        run.context.notes = run.notes | {"started_by": {"run": parent.id, "node": node_of(key)}}
    lifecycle.accept(tx, thread, run)
    return id


def start(tx: Tx, id: str, parent: Run, key: str, flow: str, input: Any) -> str | None:
    """The id of the background run, or None if the parent takes no more steps."""
    with writing(tx, parent):
        return None if parent.halted else start_child_run(tx, id, parent, key, 0, flow, input, attached=False)


def of_step(tx: Tx, parent: Run, key: str) -> list[Run]:
    """With those that are to run again."""
    return [child for child in children(tx, parent.id) if child.parent_key == key and child.position != SET_ASIDE]


def move(tx: Tx, positions: Mapping[str, int]) -> None:
    for id, position in positions.items():
        tx.update(runs, id, position=position)


def _unused_id(tx: Tx, parent: Run, key: str, position: int) -> str:
    id = child_id(parent, key, position)
    while parent.progress.retries and find(tx, id):  # The pass that had it has moved, or been set aside.
        id = digest(id)
    return id


def launch(tx: Tx, parent: Run, key: str, flow: str, inputs: Mapping[int, Any], seen_ended: int) -> bool:
    """Starts these passes and parks the step. False if another pass has ended since the step looked."""
    with writing(tx, parent) as journal:
        if parent.halted or sum(row.ended_at is not None for row in passes(tx, parent, key)) != seen_ended:
            return False
        earlier = {child.position: child.id for child in of_step(tx, parent, key)} if parent.progress.retries else {}
        for position, input in inputs.items():
            id = earlier.get(position) or _unused_id(tx, parent, key, position)
            start_child_run(tx, id, parent, key, position, flow, input, attached=True)
        waits.park(journal, key, "flow", f"flow {parent.id} {key}")
        return True


def await_all(tx: Tx, parent: Run, key: str) -> bool:
    """Parks the step on a sub-flow that is still open, if there is one."""
    with writing(tx, parent) as journal:
        child = tx.row(select(runs.c.parent_key).where(runs.c.parent_id == parent.id, runs.c.ended_at.is_(None)))
        if child:
            waits.park(journal, key, "flow", f"flow {parent.id} {child.parent_key}")
        return child is not None
