"""Making, listing and revoking API keys, and making end users' tokens."""

from typing import Annotated, cast

from pydantic import Field

from perdure.service import policy
from perdure.service.access.authentication import MAX_TOKEN_SECONDS
from perdure.service.actions import Action
from perdure.service.callers import ROOT, Caller
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import receipt
from perdure.service.inputs import Body, SmallObject
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.access import KeyView, MadeKey, Scope, TokenView
from perdure.spec.errors import NotFound
from perdure.spec.scalars import ExternalId, Level, Name
from perdure.store.access import credentials
from perdure.store.access.credentials import Key
from perdure.store.transaction import Tx

Granted = Annotated[Level | None, Field(description="Caps the level of every role. With none, the caller's own.")]


class NewKey(Body):
    tenant: ExternalId | None = None
    scopes: list[Scope] = Field(min_length=1, max_length=20)
    subject: ExternalId | None = None
    queues: list[Name] | None = Field(None, max_length=1000)
    permission_level: Granted = None


class NewToken(Body):
    user: ExternalId
    attributes: SmallObject = {}
    permission_level: Granted = None
    expires_in: Annotated[int, Field(ge=1, le=MAX_TOKEN_SECONDS)] = 3600


@requires(Action.ADMINISTER)
async def create_key(call: AllowedCall, body: NewKey, idempotency_key: str | None = None) -> MadeKey:
    level = policy.granted_level(call.caller, body.permission_level)
    noted = await receipt(call, idempotency_key)
    # Derived, so that a repeat of the request gets the same key without it ever being stored.
    secret = "pd_" + call.process.authenticator.signature(f"key {call.caller.secret} {noted.id}")
    key = Key(noted.id, body.tenant or call.caller.tenant, list(body.scopes), body.subject, body.queues, level)
    made = await call.db.write(_create, call.caller, key, secret)
    return {**_shown(made), "key": secret}


@requires(Action.ADMINISTER)
async def list_keys(
    call: AllowedCall, tenant: str | None = None, limit: int = 100, cursor: str | None = None
) -> Page[KeyView]:
    tenant = tenant or call.caller.tenant
    policy.require_tenant(call.caller, tenant)
    found, after = await call.db.read_bulk(credentials.list_keys, tenant, cursor, limit)
    return {"data": [_shown(key) for key in found], "next": after}


@requires(Action.ADMINISTER)
async def revoke_key(call: AllowedCall, id: str) -> KeyView:
    return _shown(await call.db.write(_revoke, call.caller, id))


@requires(Action.ACT_FOR_USERS)
async def create_token(call: AllowedCall, body: NewToken, idempotency_key: str | None = None) -> TokenView:
    level = policy.granted_level(call.caller, body.permission_level)
    issued_at = (await receipt(call, idempotency_key)).first_seen
    expires_at = int(issued_at) + body.expires_in
    authenticator = call.process.authenticator
    token = authenticator.issue_token(call.caller, body.user, body.attributes, level, issued_at, expires_at)
    return {"token": token, "expires_at": expires_at}


def _create(tx: Tx, caller: Caller, key: Key, secret: str) -> Key:
    """With no queues named, it works those of the caller."""
    if key.queues is None:
        key.queues = caller.queues
    policy.require_no_wider(caller, key)
    return credentials.add_key(tx, key, secret, caller.name)


def _revoke(tx: Tx, caller: Caller, id: str) -> Key:
    key = credentials.get_key(tx, id)
    if key is None or (key.tenant != caller.tenant and caller.id != ROOT):
        raise NotFound("key", id)
    policy.require_no_wider(caller, key)
    return credentials.revoke_key(tx, key, caller.name)


def _shown(key: Key) -> KeyView:
    return {
        "id": key.id,
        "tenant": key.tenant,
        "scopes": cast(list[Scope], key.scopes),
        "subject": key.subject,
        "queues": key.queues,
        "permission_level": key.permission_level,
        "revoked_at": key.revoked_at,
        "created_at": key.created_at,
    }
