"""API keys, and end users' tokens."""

from typing import Annotated, get_args

from fastapi import Request, Response
from msgspec import structs
from pydantic import Field

from perdure.api.auth import ROOT, Admin, Caller, Chatter, OperatorScope, Scope
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import View
from perdure.api.wire import Body, Limit, Page, PathId, SmallObject, parts_of, router, send, services_of
from perdure.spec.errors import Forbidden
from perdure.spec.scalars import ExternalId, Level, Name
from perdure.store import credentials
from perdure.store.credentials import Key

routes = router("access")

Granted = Annotated[Level | None, Field(description="Caps the level of every role. With none, the caller's own.")]


class NewKey(Body):
    tenant: ExternalId | None = None
    scopes: list[Scope] = Field(min_length=1, max_length=20)
    subject: ExternalId | None = None
    queues: list[Name] | None = Field(None, max_length=1000)
    permission_level: Granted = None


class KeyView(View):
    id: str
    tenant: str
    scopes: list[Scope]
    subject: str | None
    queues: list[str] | None
    permission_level: int
    revoked_at: float | None
    created_at: float


class MadeKey(KeyView):
    key: str


class NewToken(Body):
    user: ExternalId
    attributes: SmallObject = {}
    permission_level: Granted = None
    expires_in: Annotated[int, Field(ge=1, le=86_400)] = 3600


class TokenView(View):
    token: str
    expires_at: int


def _tenant(caller: Caller, named: str | None) -> str:
    if named not in (None, caller.tenant) and caller.id != ROOT:
        raise Forbidden("wrong_tenant", "Only the first admin key can manage the keys of another tenant.")
    return named or caller.tenant


@routes.post("/keys", response_model=MadeKey)
async def create_key(request: Request, body: NewKey, caller: Admin, idempotency_key: IdempotencyKey = None) -> Response:
    """Makes a key. Only its hash is kept, so it is shown this once."""
    tenant, level = _tenant(caller, body.tenant), caller.granting(body.permission_level)
    if caller.id != ROOT and set(body.scopes) & set(get_args(OperatorScope)):
        raise Forbidden("missing_scope", "Only the first admin key can grant the scopes metrics and decrypt.")
    noted = await receipt(request, idempotency_key)
    # Derived, so that a repeat of the request gets the same key without it ever being stored.
    secret = "pd_" + parts_of(request).authenticator.signature(f"key {caller.secret} {noted.id}")
    key = Key(noted.id, tenant, list(body.scopes), body.subject, body.queues, level)
    made = await services_of(request).db.write(credentials.add_key, key, secret, caller.name)
    return send(structs.asdict(made) | {"key": secret})


@routes.get("/keys", response_model=Page[KeyView])
async def list_keys(
    request: Request,
    caller: Admin,
    tenant: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """Newest first."""
    found, after = await services_of(request).db.read_bulk(
        credentials.list_keys, _tenant(caller, tenant), cursor, limit
    )
    return send({"data": found, "next": after})


@routes.delete("/keys/{id}", response_model=KeyView)
async def revoke_key(request: Request, id: PathId, caller: Admin) -> Response:
    """Ends the key at once, with the tokens and sessions that came from it."""
    tenant = None if caller.id == ROOT else caller.tenant
    return send(await services_of(request).db.write(credentials.revoke_key, tenant, id, caller.name))


@routes.post("/tokens", response_model=TokenView)
async def create_token(
    request: Request, body: NewToken, caller: Chatter, idempotency_key: IdempotencyKey = None
) -> Response:
    """Makes a short-lived token that sees only one user's things. It is safe to give to that user's browser."""
    if caller.owner:
        raise Forbidden("missing_scope", "A user's token cannot make tokens; use a key.")
    level = caller.granting(body.permission_level)
    expires_at = int((await receipt(request, idempotency_key)).first_seen) + body.expires_in
    token = parts_of(request).authenticator.issue_token(caller, body.user, body.attributes, level, expires_at)
    return send({"token": token, "expires_at": expires_at})
