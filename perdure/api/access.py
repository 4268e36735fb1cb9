"""API keys, and end users' tokens."""

from typing import Annotated

from fastapi import Request, Response
from msgspec import structs
from pydantic import Field

from perdure.api.auth import MAX_TOKEN_SECONDS, Admin, Backend
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import View
from perdure.api.wire import Body, Limit, Page, PathId, SmallObject, parts_of, router, send, services_of
from perdure.service import keys, policy
from perdure.service.callers import Scope
from perdure.spec.scalars import ExternalId, Level, Name
from perdure.store.access import credentials
from perdure.store.access.credentials import Key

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
    expires_in: Annotated[int, Field(ge=1, le=MAX_TOKEN_SECONDS)] = 3600


class TokenView(View):
    token: str
    expires_at: int


@routes.post("/keys", response_model=MadeKey)
async def create_key(request: Request, body: NewKey, caller: Admin, idempotency_key: IdempotencyKey = None) -> Response:
    """Makes a key. Only its hash is kept, so it is shown this once."""
    level = policy.granted_level(caller, body.permission_level)
    noted = await receipt(request, idempotency_key)
    # Derived, so that a repeat of the request gets the same key without it ever being stored.
    secret = "pd_" + parts_of(request).authenticator.signature(f"key {caller.secret} {noted.id}")
    key = Key(noted.id, body.tenant or caller.tenant, list(body.scopes), body.subject, body.queues, level)
    made = await services_of(request).db.write(keys.create, caller, key, secret)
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
    policy.require_tenant(caller, tenant := tenant or caller.tenant)
    found, after = await services_of(request).db.read_bulk(credentials.list_keys, tenant, cursor, limit)
    return send({"data": found, "next": after})


@routes.delete("/keys/{id}", response_model=KeyView)
async def revoke_key(request: Request, id: PathId, caller: Admin) -> Response:
    """Ends the key at once, with the tokens and sessions that came from it."""
    return send(await services_of(request).db.write(keys.revoke, caller, id))


@routes.post("/tokens", response_model=TokenView)
async def create_token(
    request: Request, body: NewToken, caller: Backend, idempotency_key: IdempotencyKey = None
) -> Response:
    """Makes a short-lived token that sees only one user's things. It is safe to give to that user's browser."""
    level = policy.granted_level(caller, body.permission_level)
    issued_at = (await receipt(request, idempotency_key)).first_seen
    expires_at = int(issued_at) + body.expires_in
    authenticator = parts_of(request).authenticator
    token = authenticator.issue_token(caller, body.user, body.attributes, level, issued_at, expires_at)
    return send({"token": token, "expires_at": expires_at})
