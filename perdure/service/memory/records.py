"""Remembered records: write, recall, list, history and migration."""

from typing import cast

from pydantic import Field

from perdure.memory.records import Origin, Recall, holder_of
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import receipt
from perdure.service.inputs import Body, Fields
from perdure.spec.data.replies import Deleted, Page
from perdure.spec.data.replies.memory import Migrated, Recalled, RecordView
from perdure.spec.errors import Forbidden, Invalid, NotFound, suggest
from perdure.spec.memory import CASES, MAX_RECALLED
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.memory import memories
from perdure.store.memory.memories import Entry, Holder


class MemoryOwner(Body):
    user: ExternalId | None = None
    role: ExternalId | None = None


class NewRecord(MemoryOwner):
    data: Json


class MemorySearch(MemoryOwner):
    query: str = Field("", description="With none, the newest come first.")
    filter: Fields = Field({}, description="Each indexed field must have this value, or one of these values.")
    top_k: int | None = Field(None, ge=1, le=MAX_RECALLED)


class MigrationOptions(Body):
    dry_run: bool = False


async def version_of(call: AllowedCall) -> Version:
    services = call.services
    return await services.releases.stable(call.caller.tenant)


def readable(version: Version, caller: Caller) -> list[str]:
    top = max((role.permission_level for role in version.app.roles.values()), default=0)
    levels = {name: memory.permission_level for name, memory in version.app.memory.items()} | {CASES: top}
    return [name for name, level in levels.items() if level <= caller.level]


def _shown(entry: Entry) -> RecordView:
    return cast(RecordView, entry.public())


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


async def within_reach(call: AllowedCall, holder: Holder) -> Holder:
    return await call.reach(holder, "memory of", holder.subject or "the tenant")


def _check_role(version: Version, role: str | None) -> None:
    if role is not None and role not in version.app.roles:
        raise Invalid([("role", f"there is no role {role!r}. {suggest(role, version.app.roles)}")])


def _holder(version: Version, caller: Caller, schema: str, whose: MemoryOwner) -> Holder:
    if schema == CASES:
        raise NotFound("memory schema", schema)
    _check_level(version, caller, schema)
    _check_role(version, whose.role)
    holder = holder_of(version, schema, caller.tenant, whose.user, whose.role)
    if holder is None:
        scope = version.memory_schema(schema).scope
        raise Invalid([(scope, f"is needed, since each {scope} has its own {schema}")])
    return holder


@requires(Action.CHANGE_MEMORY)
async def write_record(
    call: AllowedCall, schema: str, body: NewRecord, idempotency_key: str | None = None
) -> RecordView:
    memory = call.services.memory
    version = await version_of(call)
    holder = _holder(version, call.caller, schema, body)
    check_may_change(call.caller, holder.scope != "user")
    try:
        memory.checked(version, schema, body.data)
    except Invalid as error:
        raise error.under("data") from None
    origin = Origin(
        (await receipt(call, idempotency_key)).id,
        call.caller.tenant,
        body.user,
        {"kind": "api", "by": call.caller.name},
    )
    entry = memory.draft(version, origin, holder.id, schema, body.data)
    return _shown(await memory.write(holder, entry))


@requires(Action.READ_MEMORY)
async def search_memory(call: AllowedCall, schema: str, body: MemorySearch) -> Page[Recalled]:
    version = await version_of(call)
    holder = await within_reach(call, _holder(version, call.caller, schema, body))
    wanted = Recall(holder, schema, body.query, body.filter, body.top_k)
    found = await call.services.memory.recall(version, wanted)
    return {"data": cast(list[Recalled], found), "next": None}


@requires(Action.READ_MEMORY)
async def list_memory(
    call: AllowedCall,
    user: str | None = None,
    role: str | None = None,
    past: bool = False,
    limit: int = 100,
    cursor: int = 0,
) -> Page[RecordView]:
    version = await version_of(call)
    holder = await within_reach(call, named_holder(version, call.caller, user, role))
    schemas = readable(version, call.caller)
    found = await call.db.read_bulk(memories.listing, holder.id, schemas, cursor, limit + 1, past)
    after = str(found[limit - 1].born) if len(found) > limit else None
    return {"data": [_shown(entry) for entry in found[:limit]], "next": after}


async def _history(call: AllowedCall, schema: str, id: str) -> list[Entry]:
    _check_level(await version_of(call), call.caller, schema)
    found = await call.db.read_bulk(memories.history, call.caller.tenant, schema, id)
    if not found:
        raise NotFound("record", id)
    await call.reach(_holder_of(found[0]), "record", id)
    return found


def _holder_of(entry: Entry) -> Holder:
    """The user whose own record it is. Any shared memory is given as the tenant's."""
    user = Holder(entry.tenant, "user", entry.owner or "")
    return user if user.id == entry.holder_id else Holder(entry.tenant, "tenant")


@requires(Action.READ_MEMORY)
async def record_history(call: AllowedCall, schema: str, id: str) -> Page[RecordView]:
    return {"data": [_shown(entry) for entry in await _history(call, schema, id)], "next": None}


@requires(Action.CHANGE_MEMORY)
async def delete_record(call: AllowedCall, schema: str, id: str) -> Deleted:
    entry = (await _history(call, schema, id))[0]
    check_may_change(call.caller, _holder_of(entry).scope != "user")
    return {"deleted": int(await call.db.write(memories.remove, entry.holder_id, id))}


@requires(Action.ADMINISTER)
async def migrate_memory(call: AllowedCall, schema: str, body: MigrationOptions | None = None) -> Migrated:
    version = await version_of(call)
    _check_level(version, call.caller, schema)
    return cast(
        Migrated, await call.services.memory.migrate(version, call.caller.tenant, schema, bool(body and body.dry_run))
    )
