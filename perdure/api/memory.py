"""Remembered records: write, recall, list, history and migration."""

from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import Admin, may
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.indexing import Deleted, Fields
from perdure.api.views import Error, View
from perdure.api.wire import Body, Limit, Page, PathId, Seq, reached, router, send, services_of
from perdure.memory.records import Origin, Recall, holder_of
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Forbidden, Invalid, NotFound, suggest
from perdure.spec.memory import CASES, MAX_RECALLED
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.memory import memories
from perdure.store.memory.memories import Entry, Holder

routes = router("memory")

MemoryReader = Annotated[Caller, may(Action.READ_MEMORY)]
MemoryWriter = Annotated[Caller, may(Action.CHANGE_MEMORY)]


class Whose(Body):
    user: ExternalId | None = None
    role: ExternalId | None = None


class NewRecord(Whose):
    data: Json


class MemorySearch(Whose):
    query: str = Field("", description="With none, the newest come first.")
    filter: Fields = Field({}, description="Each indexed field must have this value, or one of these values.")
    top_k: int | None = Field(None, ge=1, le=MAX_RECALLED)


class RecordView(View):
    id: str
    schema_: str = Field(alias="schema")
    revision: int
    data: dict[str, Any]
    source: dict[str, Any] = Field(description="Where it came from: its `kind`, and the run, tool or person.")
    created_at: float
    ended_at: float | None = Field(description="When it was superseded or deleted.")
    expires_at: float | None


class Recalled(RecordView):
    score: float | None


class Trial(Body):
    dry_run: bool = False


class Failure(View):
    id: str
    error: Error


class Migrated(View):
    migrated: int
    failed: int
    failures: list[Failure] = Field(description="The first hundred. Their old records stay as they were.")


async def version_of(request: Request, caller: Caller) -> Version:
    services = services_of(request)
    return await services.releases.stable(caller.tenant)


def readable(version: Version, caller: Caller) -> list[str]:
    top = max((role.permission_level for role in version.app.roles.values()), default=0)
    levels = {name: memory.permission_level for name, memory in version.app.memory.items()} | {CASES: top}
    return [name for name, level in levels.items() if level <= caller.level]


def _check_level(version: Version, caller: Caller, schema: str) -> None:
    version.memory_schema(schema)
    if schema not in readable(version, caller):
        raise Forbidden("level_too_low", f"Memory {schema} is above this key's permission level.")


def check_may_change(caller: Caller, shared: bool) -> None:
    policy.require(caller, Action.CHANGE_SHARED_MEMORY if shared else Action.CHANGE_USER_MEMORY)


def named_holder(version: Version, caller: Caller, user: str | None, role: str | None) -> Holder:
    """With neither, the tenant's."""
    if user is not None and role is not None:
        raise Invalid([("role", "name a user or a role, and not both")])
    _check_role(version, role)
    return Holder(caller.tenant, "user" if user else "role" if role else "tenant", user or role or "")


async def within_reach(request: Request, holder: Holder) -> Holder:
    return await reached(request, holder, "memory of", holder.subject or "the tenant")


def _check_role(version: Version, role: str | None) -> None:
    if role is not None and role not in version.app.roles:
        raise Invalid([("role", f"there is no role {role!r}. {suggest(role, version.app.roles)}")])


def _holder(version: Version, caller: Caller, schema: str, whose: Whose) -> Holder:
    if schema == CASES:
        raise NotFound("memory schema", schema)
    _check_level(version, caller, schema)
    _check_role(version, whose.role)
    if (holder := holder_of(version, schema, caller.tenant, whose.user, whose.role)) is None:
        scope = version.memory_schema(schema).scope
        raise Invalid([(scope, f"is needed, since each {scope} has its own {schema}")])
    return holder


@routes.post("/memory/{schema}", response_model=RecordView)
async def write_record(
    request: Request, schema: PathId, body: NewRecord, caller: MemoryWriter, idempotency_key: IdempotencyKey = None
) -> Response:
    """Adds a record, which supersedes any with the same key. In a shared memory, `user` says whom it is erased with."""
    memory = services_of(request).memory
    version = await version_of(request, caller)
    holder = _holder(version, caller, schema, body)
    check_may_change(caller, holder.scope != "user")
    try:
        memory.checked(version, schema, body.data)
    except Invalid as error:
        raise error.under("data") from None
    origin = Origin(
        (await receipt(request, idempotency_key)).id, caller.tenant, body.user, {"kind": "api", "by": caller.name}
    )
    return send((await memory.write(holder, memory.draft(version, origin, holder.id, schema, body.data))).public())


@routes.post("/memory/{schema}/search", response_model=Page[Recalled])
async def search_memory(request: Request, schema: PathId, body: MemorySearch, caller: MemoryReader) -> Response:
    version = await version_of(request, caller)
    holder = await within_reach(request, _holder(version, caller, schema, body))
    wanted = Recall(holder, schema, body.query, body.filter, body.top_k)
    return send({"data": await services_of(request).memory.recall(version, wanted), "next": None})


@routes.get("/memory", response_model=Page[RecordView])
async def list_memory(
    request: Request,
    caller: MemoryReader,
    user: ExternalId | None = None,
    role: ExternalId | None = None,
    past: bool = False,
    limit: Limit = 100,
    cursor: Seq = 0,
) -> Response:
    """A user's records, a role's or, with neither, the tenant's; newest first. `past` adds those that have ended."""
    version = await version_of(request, caller)
    holder = await within_reach(request, named_holder(version, caller, user, role))
    schemas = readable(version, caller)
    found = await services_of(request).db.read_bulk(memories.listing, holder.id, schemas, cursor, limit + 1, past)
    after = str(found[limit - 1].born) if len(found) > limit else None
    return send({"data": [entry.public() for entry in found[:limit]], "next": after})


async def _history(request: Request, caller: Caller, schema: str, id: str) -> list[Entry]:
    _check_level(await version_of(request, caller), caller, schema)
    if not (found := await services_of(request).db.read_bulk(memories.history, caller.tenant, schema, id)):
        raise NotFound("record", id)
    await reached(request, _holder_of(found[0]), "record", id)
    return found


def _holder_of(entry: Entry) -> Holder:
    """The user whose own record it is. Any shared memory is given as the tenant's."""
    user = Holder(entry.tenant, "user", entry.owner or "")
    return user if user.id == entry.holder_id else Holder(entry.tenant, "tenant")


@routes.get("/memory/{schema}/{id}/history", response_model=Page[RecordView])
async def record_history(request: Request, schema: PathId, id: PathId, caller: MemoryReader) -> Response:
    """Its last thousand states, newest first."""
    return send({"data": [entry.public() for entry in await _history(request, caller, schema, id)], "next": None})


@routes.delete("/memory/{schema}/{id}", response_model=Deleted)
async def delete_record(request: Request, schema: PathId, id: PathId, caller: MemoryWriter) -> Response:
    """It is recalled no more. Its history stays until it expires or its user is erased."""
    entry = (await _history(request, caller, schema, id))[0]
    check_may_change(caller, _holder_of(entry).scope != "user")
    return send({"deleted": int(await services_of(request).db.write(memories.remove, entry.holder_id, id))})


@routes.post("/memory/{schema}/migrate", response_model=Migrated)
async def migrate_memory(request: Request, schema: PathId, caller: Admin, body: Trial | None = None) -> Response:
    """Copies the tenant's records into this schema, by its `migrate:`. It is safe to repeat."""
    version = await version_of(request, caller)
    _check_level(version, caller, schema)
    return send(await services_of(request).memory.migrate(version, caller.tenant, schema, bool(body and body.dry_run)))
