"""A conversation's notes, which outlive its window.

They may hold `entities`; a `summary` of the messages up to `through`; `read`, the last message in which a model has
looked for entities; the `snapshot` that it began from; `roles`, who has been handed each node;
and `wanted`, a summary that is still to be made.
"""

from perdure.spec.values import Json
from perdure.store import inbox, tables, threads
from perdure.store.runs import Run
from perdure.store.transaction import Tx, new_id


def without_summary(notes: Json) -> Json:
    return {name: value for name, value in notes.items() if name in ("entities", "snapshot", "roles", "message")}


def for_fork(latest: Json, of_last_turn: Json, last_message: int) -> Json:
    """Nothing that was learnt after the fork's last turn."""
    summed = latest.get("through", 0) <= last_message
    kept = {name: latest[name] for name in ("summary", "through") if summed and name in latest}
    return without_summary(of_last_turn) | kept


def change(tx: Tx, /, thread_id: str, entities: Json | None = None, **fields: object) -> Json:
    """An entity that was learnt from a later turn is kept."""
    threads.lock(tx, thread_id)
    notes: Json = (threads.get(tx, thread_id).notes or {}) | fields
    known = notes.get("entities", {})
    if newer := {name: e for name, e in (entities or {}).items() if e["turn"] >= known.get(name, e)["turn"]}:
        notes["entities"] = known | newer
    tx.update(tables.threads, thread_id, notes=notes)
    return notes


def hand_over(tx: Tx, thread_id: str, node: str, role: str) -> None:
    change(tx, thread_id, roles=(threads.get(tx, thread_id).notes or {}).get("roles", {}) | {node: role})


def learn(tx: Tx, run: Run, entities: Json) -> None:
    """For this turn and all later ones."""
    run.notes = (run.notes or {}) | {"entities": change(tx, run.thread_id, entities)["entities"]}
    tx.update(tables.runs, run.id, notes=run.notes)


def ask_for(tx: Tx, run: Run, **fields: object) -> None:
    """Wakes the workflow that takes notes. If this falls just as it ends, the next turn asks again."""
    if fields:
        change(tx, run.thread_id, None, **fields)
    inbox.put(tx, inbox.Entry(new_id(), "notes", run.thread_id, f"notes:{run.thread_id}", "", "", run.tenant, None))
