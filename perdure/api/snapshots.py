"""Snapshots of a memory: name, list, compare and restore."""

import time
from typing import Any

from fastapi import Request, Response
from pydantic import Field

from perdure.api.conversations import find_conversation
from perdure.api.idempotency import IdempotencyKey, once, receipt
from perdure.api.indexing import Deleted
from perdure.api.memory import (
    MemoryReader,
    MemoryWriter,
    Whose,
    check_may_change,
    named_holder,
    readable,
    version_of,
    within_reach,
)
from perdure.api.views import View
from perdure.api.wire import Body, Limit, Page, PathId, reached, router, send, services_of
from perdure.memory import restoring
from perdure.spec.data.notes import Notes
from perdure.spec.errors import Invalid
from perdure.spec.memory import MemoryScope
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store.memory import snapshots
from perdure.store.memory.snapshots import Snapshot

routes = router("memory")


class NewSnapshot(Whose):
    name: ExternalId
    conversation_id: ExternalId | None = Field(None, description="Its user's memory, with its summary and entities.")


class Target(Body):
    role: ExternalId | None = Field(None, description="For a role's snapshot: restore it into this other role.")


class SnapshotView(View):
    id: str
    name: str
    scope: MemoryScope
    subject: str = Field(description="The user or the role.")
    revision: int
    conversation_id: str | None
    by: str
    created_at: float


class Change(View):
    id: str
    schema_: str = Field(alias="schema")
    before: dict[str, Any] | None
    after: dict[str, Any] | None


def _shown(snapshot: Snapshot) -> Json:
    return {name: getattr(snapshot, name.removesuffix("_id")) for name in SnapshotView.model_fields}


async def _find(request: Request, id: str) -> Snapshot:
    return await reached(request, await services_of(request).db.read(snapshots.find, id), "snapshot", id)


@routes.post("/snapshots", response_model=SnapshotView)
async def take_snapshot(
    request: Request, body: NewSnapshot, caller: MemoryWriter, idempotency_key: IdempotencyKey = None
) -> Response:
    """Names the present state of a user's memory, a role's or, with neither, the tenant's."""
    version = await version_of(request, caller)
    user = body.user
    notes: Notes | None = None
    if body.conversation_id:
        thread = await find_conversation(request, caller, body.conversation_id)
        if thread.owner is None or user not in (None, thread.owner):
            raise Invalid([("conversation_id", "must be a conversation of the user whose memory this is")])
        user = thread.owner
        known = thread.notes or {}
        entities = {name: entity | {"turn": 0} for name, entity in known.get("entities", {}).items()}
        notes = {"entities": entities, "summary": known.get("summary", "")}
    holder = named_holder(version, caller, user, body.role)
    check_may_change(caller, holder.scope != "user")
    snapshot = Snapshot(
        id=(await receipt(request, idempotency_key)).id,
        name=body.name,
        scope=holder.scope,
        subject=holder.subject,
        conversation=body.conversation_id,
        notes=notes,
        by=caller.name,
        tenant=caller.tenant,
        owner=user,
        created_at=time.time(),
    )
    return send(_shown(await services_of(request).db.write(snapshots.take, snapshot)))


@routes.get("/snapshots", response_model=Page[SnapshotView])
async def list_snapshots(
    request: Request,
    caller: MemoryReader,
    user: ExternalId | None = None,
    role: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    holder = await within_reach(request, named_holder(await version_of(request, caller), caller, user, role))
    found, after = await services_of(request).db.read(snapshots.listing, holder, cursor, limit)
    return send({"data": [_shown(snapshot) for snapshot in found], "next": after})


@routes.get("/snapshots/{id}/diff", response_model=Page[Change])
async def compare_snapshot(
    request: Request, id: PathId, caller: MemoryReader, against: ExternalId | None = None
) -> Response:
    """What changed between it and another snapshot of the same memory or, with none, the present."""
    db = services_of(request).db
    snapshot = await _find(request, id)
    other = await _find(request, against) if against else None
    if other and other.holder != snapshot.holder:
        raise Invalid([("against", "must be a snapshot of the same memory")])
    old = await db.read_bulk(snapshots.contents, snapshot.holder, snapshot.revision)
    new = await db.read_bulk(snapshots.contents, snapshot.holder, other.revision if other else None)
    schemas = readable(await version_of(request, caller), caller)
    changes = []
    for record, entry in (old | new).items():
        before, after = (side[record].data if record in side else None for side in (old, new))
        if before != after and entry.schema in schemas:
            changes.append({"id": record, "schema": entry.schema, "before": before, "after": after})
    return send({"data": changes, "next": None})


@routes.post("/snapshots/{id}/restore", response_model=SnapshotView)
async def restore_snapshot(
    request: Request,
    id: PathId,
    caller: MemoryWriter,
    body: Target | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Makes the memory hold what it did then. What that replaces stays in the records' history."""
    snapshot = await _find(request, id)
    version = await version_of(request, caller)
    check_may_change(caller, snapshot.scope != "user")
    if body and body.role and snapshot.scope != "role":
        raise Invalid([("role", "only a role's snapshot can be restored into another role")])
    target = named_holder(version, caller, None, body.role) if body and body.role else snapshot.holder
    keys = {name: version.memory_schema(name).key for name in readable(version, caller)}
    source = {"kind": "snapshot", "snapshot": snapshot.id, "by": caller.name}
    await once(request, idempotency_key, lambda tx: restoring.restore(tx, snapshot, target, keys, source))
    return send(_shown(snapshot))


@routes.delete("/snapshots/{id}", response_model=Deleted)
async def delete_snapshot(request: Request, id: PathId, caller: MemoryWriter) -> Response:
    check_may_change(caller, (await _find(request, id)).scope != "user")
    await services_of(request).db.write(snapshots.remove, id)
    return send({"deleted": 1})
