"""Snapshots. Since records keep their history, one is only a name for a holder's revision."""

from msgspec import Struct, structs
from sqlalchemy import select

from perdure.spec.data.notes import Notes
from perdure.spec.errors import Conflict
from perdure.spec.memory import MemoryScope
from perdure.store.memory import memories
from perdure.store.memory.memories import Entry, Holder
from perdure.store.paging import page
from perdure.store.tables import snapshots
from perdure.store.transaction import Tx


class Snapshot(Struct, kw_only=True):
    id: str
    name: str
    scope: MemoryScope
    subject: str
    revision: int = 0
    # The conversation whose summary and entities it also holds.
    conversation: str | None
    notes: Notes | None
    by: str
    tenant: str
    owner: str | None
    created_at: float

    @property
    def holder(self) -> Holder:
        return Holder(self.tenant, self.scope, self.subject)


_ALL = select(*(snapshots.c[name] for name in Snapshot.__struct_fields__))


def find(tx: Tx, id: str) -> Snapshot | None:
    row = tx.row(_ALL.where(snapshots.c.id == id))
    return Snapshot(**row._mapping) if row else None


def take(tx: Tx, snapshot: Snapshot) -> Snapshot:
    memories.begin(tx, snapshot.holder)
    snapshot.revision = memories.advance(tx, snapshot.holder.id)
    tx.insert_new(snapshots, structs.asdict(snapshot) | {"holder_id": snapshot.holder.id})
    if (taken := find(tx, snapshot.id)) is None:
        raise Conflict("name_taken", f"This memory already has a snapshot named {snapshot.name!r}.")
    return taken


def listing(tx: Tx, holder: Holder, cursor: str | None, limit: int) -> tuple[list[Snapshot], str | None]:
    rows, after = page(tx, _ALL.where(snapshots.c.holder_id == holder.id), snapshots, cursor, limit, newest_first=True)
    return [Snapshot(**row._mapping) for row in rows], after


def remove(tx: Tx, id: str) -> None:
    tx.run(snapshots.delete().where(snapshots.c.id == id))


def contents(tx: Tx, holder: Holder, revision: int | None) -> dict[str, Entry]:
    """By record. With no revision, as it is now."""
    return {entry.record: entry for entry in memories.as_of(tx, holder.id, 2**62 if revision is None else revision)}
