"""Signals that are owed to Temporal. Each is committed with the change that it announces."""

import time
from collections.abc import Collection

from msgspec import Struct, structs
from sqlalchemy import bindparam, select

from perdure.store.tables import inbox
from perdure.store.threads import Thread
from perdure.store.transaction import Tx, new_id, ownership

POSTED = "inbox"
# How long the process that posted an entry has to deliver it, before any sweeper may.
GRACE = 3.0


class Entry(Struct, frozen=True):
    id: str
    workflow: str  # "conversation", "flow", "ingest", "notes" or "announce"
    target: str  # the id of its thread or job, or a webhook's body
    workflow_id: str
    signal: str
    argument: str
    tenant: str
    owner: str | None


_DUE = (
    select(*(inbox.c[name] for name in Entry.__struct_fields__))
    .where(inbox.c.due_at <= bindparam("now"))
    .order_by(inbox.c.due_at)
    .limit(200)
)
_REMOVE = inbox.delete().where(inbox.c.id.in_(bindparam("ids", expanding=True)))


def put(tx: Tx, entry: Entry) -> Entry:
    tx.insert(inbox, structs.asdict(entry) | ownership(entry) | {"due_at": time.time() + GRACE})
    tx.announcements.append((POSTED, entry))
    return entry


def post(tx: Tx, thread: Thread, signal: str, argument: str) -> Entry:
    entry = Entry(new_id(), thread.kind, thread.id, thread.workflow_id, signal, argument, thread.tenant, thread.owner)
    return put(tx, entry)


def due(tx: Tx, now: float) -> list[Entry]:
    return [Entry(*row) for row in tx.rows(_DUE, now=now)]


def remove(tx: Tx, ids: Collection[str]) -> None:
    tx.run(_REMOVE, ids=list(ids))
