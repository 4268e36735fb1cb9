"""Changing a conversation's notes."""

from typing import Unpack, cast

from perdure.spec.data.notes import KnownEntity, Notes, SummaryRequest
from perdure.store import tables
from perdure.store.transaction import Tx, new_id
from perdure.store.work import outbox, threads
from perdure.store.work.runs import Run


def only(notes: Notes, *names: str) -> Notes:
    return cast(Notes, {name: value for name, value in notes.items() if name in names})


def without_summary(notes: Notes) -> Notes:
    return only(notes, "entities", "snapshot", "roles", "message", "started_by", "overtaken", "told")


def for_fork(latest: Notes, of_last_turn: Notes, last_message: int) -> Notes:
    """Nothing that was learnt after the fork's last turn."""
    kept = only(of_last_turn, "entities", "snapshot", "roles")
    return kept | only(latest, "summary", "through") if latest.get("through", 0) <= last_message else kept


def change(tx: Tx, /, thread_id: str, **changes: Unpack[Notes]) -> Notes:
    """An entity that was learnt from a later turn is kept."""
    threads.lock(tx, thread_id)
    found = changes.pop("entities", {})
    notes: Notes = {**(threads.get(tx, thread_id).notes or {}), **changes}
    known = notes.get("entities", {})
    if newer := {name: entity for name, entity in found.items() if entity["turn"] >= known.get(name, entity)["turn"]}:
        notes["entities"] = known | newer
    tx.update(tables.threads, thread_id, notes=notes)
    return notes


def hand_over(tx: Tx, thread_id: str, node: str, role: str) -> None:
    notes = threads.get(tx, thread_id).notes or {}
    change(tx, thread_id, roles=notes.get("roles", {}) | {node: role})


def learn(tx: Tx, run: Run, entities: dict[str, KnownEntity]) -> None:
    """For this turn and all later ones."""
    run.context.notes = run.notes | only(change(tx, run.thread_id, entities=entities), "entities")
    tx.update(tables.runs, run.id, notes=run.notes)


def remember_finally(tx: Tx, run: Run, flow: str) -> None:
    """Some endings, such as that of a terminated workflow, do not have the run's version at hand."""
    run.context.notes = run.notes | {"finally_flow": flow}
    tx.update(tables.runs, run.id, notes=run.notes)


def ask_for(tx: Tx, run: Run, summary: SummaryRequest | None = None) -> None:
    """Wakes the workflow that takes notes. If this falls just as it ends, the next turn asks again."""
    if summary:
        change(tx, run.thread_id, wanted=summary)
    outbox.put(tx, outbox.Entry(new_id(), "notes", run.thread_id, f"notes:{run.thread_id}", "", "", run.tenant, None))
