"""API keys, end users' tokens, and links that sign in to the console."""

from perdure.api.auth.permissions import Admin, Backend
from perdure.api.parameters import IdempotencyKey, Limit, PathId
from perdure.api.routing import router
from perdure.service.access import keys, logins
from perdure.service.access.keys import NewKey, NewToken
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.access import KeyView, Login, MadeKey, TokenView
from perdure.spec.scalars import ExternalId

routes = router("access")


@routes.post("/keys")
async def create_key(call: Admin, body: NewKey, idempotency_key: IdempotencyKey = None) -> MadeKey:
    """Makes a key. Only its hash is kept, so it is shown this once."""
    return await keys.create_key(call, body, idempotency_key)


@routes.get("/keys")
async def list_keys(
    call: Admin, tenant: ExternalId | None = None, limit: Limit = 100, cursor: ExternalId | None = None
) -> Page[KeyView]:
    """Newest first."""
    return await keys.list_keys(call, tenant, limit, cursor)


@routes.delete("/keys/{id}")
async def revoke_key(call: Admin, id: PathId) -> KeyView:
    """Ends the key at once, with the tokens and sessions that came from it."""
    return await keys.revoke_key(call, id)


@routes.post("/tokens")
async def create_token(call: Backend, body: NewToken, idempotency_key: IdempotencyKey = None) -> TokenView:
    """Makes a short-lived token that sees only one user's things. It is safe to give to that user's browser."""
    return await keys.create_token(call, body, idempotency_key)


@routes.post("/logins")
async def create_login_link(call: Admin) -> Login:
    """A link that signs one browser in as the caller. It works once, within an hour."""
    return await logins.create_login_link(call)
