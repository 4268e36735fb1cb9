"""Making API keys and end users' tokens."""

import hmac
from typing import Annotated

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import ROOT, Admin, Chatter, IdempotencyKey, Scope, issue_token, receipt
from perdure.api.views import View
from perdure.api.wire import Body, SmallObject, router, send, services_of
from perdure.spec.errors import Forbidden
from perdure.spec.scalars import ExternalId, Name
from perdure.store import credentials
from perdure.store.credentials import Key

routes = router("access")


class NewKey(Body):
    tenant: ExternalId | None = None
    scopes: list[Scope] = Field(min_length=1)
    subject: ExternalId | None = None
    queues: list[Name] | None = None


class KeyView(View):
    id: str
    key: str
    tenant: str
    scopes: list[Scope]
    subject: str | None
    queues: list[str] | None


class NewToken(Body):
    user: ExternalId
    attributes: SmallObject = {}
    expires_in: Annotated[int, Field(ge=1, le=86_400)] = 3600


class TokenView(View):
    token: str
    expires_at: int


@routes.post("/keys", response_model=KeyView)
async def create_key(request: Request, body: NewKey, caller: Admin, idempotency_key: IdempotencyKey = None) -> Response:
    """Makes a key. Only its hash is kept, so it is shown this once."""
    tenant = body.tenant or caller.tenant
    if tenant != caller.tenant and caller.id != ROOT:
        raise Forbidden("wrong_tenant", "Only the first admin key can make keys for another tenant.")
    db, noted = services_of(request).db, await receipt(request, idempotency_key)
    # Derived, so that a repeat of the request gets the same key without it ever being stored.
    secret = "pd_" + hmac.new(f"{db.secret}{caller.secret}".encode(), noted.id.encode(), "sha256").hexdigest()
    await db.write(credentials.add_key, Key(noted.id, tenant, list(body.scopes), body.subject, body.queues), secret)
    return send({**dict(body), "id": noted.id, "key": secret, "tenant": tenant})


@routes.post("/tokens", response_model=TokenView)
async def create_token(
    request: Request, body: NewToken, caller: Chatter, idempotency_key: IdempotencyKey = None
) -> Response:
    """Makes a short-lived token that sees only one user's things. It is safe to give to that user's browser."""
    if caller.owner:
        raise Forbidden("missing_scope", "A user's token cannot make tokens; use a key.")
    expires_at = int((await receipt(request, idempotency_key)).first_seen) + body.expires_in
    token = issue_token(services_of(request), caller.tenant, body.user, body.attributes, expires_at)
    return send({"token": token, "expires_at": expires_at})
