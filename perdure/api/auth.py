"""Who is calling. The tenant comes from the credential, never from the request."""

import hashlib
import hmac
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import jwt
from fastapi import Depends, Header, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from perdure.runtime.services import Services
from perdure.spec.errors import Forbidden, Unauthenticated
from perdure.spec.values import Json, decode, digest, dumps
from perdure.store import credentials
from perdure.store.decisions import UNNAMED
from perdure.store.releases import DEFAULT_TENANT
from perdure.store.transaction import Owned, Tx, new_id

Scope = Literal["chat", "review", "search", "knowledge", "audit", "admin"]
ROOT = "root"


@dataclass(frozen=True)
class Caller:
    # The key's id or, for an end user's token, "user".
    id: str
    tenant: str
    scopes: list[str]
    secret: str = field(repr=False)
    # Set only for an end user's token.
    owner: str | None = None
    attributes: Json = field(default_factory=dict)
    subject: str | None = None
    queues: list[str] | None = None

    @property
    def name(self) -> str:
        """Who this is, in the record of a decision."""
        return self.subject or f"{UNNAMED}{self.id}"

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def sees(self, thing: Owned) -> bool:
        return thing.tenant == self.tenant and self.owner in (None, thing.owner)

    def acting_for(self, user: str | None) -> str | None:
        if self.owner and user not in (None, self.owner):
            raise Forbidden("wrong_user", "A user's token cannot act for another user.")
        return self.owner or user


def issue_token(services: Services, tenant: str, user: str, attributes: Json, expires_at: int) -> str:
    # The attributes travel as text, so that their numbers stay exact.
    claims = {"sub": user, "tenant": tenant, "attributes": dumps(attributes), "exp": expires_at}
    return jwt.encode(claims, services.db.secret, "HS256")


async def authenticate(services: Services, header: str) -> Caller:
    scheme, _, secret = header.partition(" ")
    secret, root = secret.strip(), services.settings.api_key
    if scheme.lower() != "bearer" or not secret:
        raise Unauthenticated("unauthenticated", "Send a key or a token, in the header Authorization: Bearer KEY.")
    if root and hmac.compare_digest(secret.encode(), root.get_secret_value().encode()):
        return Caller(ROOT, DEFAULT_TENANT, ["admin"], secret)
    if key := await services.db.read(credentials.find_key, secret):
        return Caller(key.id, key.tenant, key.scopes, secret, subject=key.subject, queues=key.queues)
    try:
        claims = jwt.decode(secret, services.db.secret, ["HS256"], options={"require": ["exp", "sub"]})
    except jwt.ExpiredSignatureError:
        raise Unauthenticated("token_expired", "The token has expired. Get another from POST /v1/tokens.") from None
    except jwt.InvalidTokenError:
        raise Unauthenticated("unauthenticated", "The key or token is not valid.") from None
    return Caller("user", claims["tenant"], ["chat"], secret, claims["sub"], decode(claims["attributes"]))


class _Needs(HTTPBearer):
    """Checks the scope, and describes the bearer scheme in OpenAPI. `wire.Route` has authenticated the caller."""

    def __init__(self, scopes: tuple[Scope, ...]) -> None:
        super().__init__(scheme_name="bearer")
        self._scopes = scopes

    async def __call__(self, request: HTTPConnection) -> Any:
        caller: Caller = request.state.caller
        if not any(map(caller.may, self._scopes)):
            raise Forbidden("missing_scope", f"This call needs a key with the scope {' or '.join(self._scopes)}.")
        return caller


def needs(*scopes: Scope) -> Any:
    return Depends(_Needs(scopes))


Chatter = Annotated[Caller, needs("chat")]
Reader = Annotated[Caller, needs("chat", "review", "audit")]
Reviewer = Annotated[Caller, needs("review")]
Admin = Annotated[Caller, needs("admin")]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="Makes a repeat of this request safe.")
]


@dataclass
class Receipt:
    # The same for every repeat of a request, and so fit to name what the request makes.
    id: str
    first_seen: float


async def once(request: Request, key: str | None, work: Callable[[Tx], object]) -> None:
    """Writes, unless a request with this key has done so before."""
    noted, caller = await receipt(request, key), request.state.caller

    def unless_repeated(tx: Tx) -> None:
        if key is None or credentials.first_time(tx, caller, noted.id):
            work(tx)

    await request.app.state.services.db.write_bulk(unless_repeated)


async def receipt(request: Request, key: str | None, *upload: str | bytes | None) -> Receipt:
    """`upload` stands in for a multipart body, whose boundaries differ each time that it is sent."""
    if key is None:
        return Receipt(new_id(), time.time())
    caller: Caller = request.state.caller
    db = request.app.state.services.db
    request_id = digest(db.id, caller.tenant, caller.id, caller.owner, request.scope["path"], key)
    fingerprint = digest(*upload) if upload else hashlib.sha256(await request.body()).hexdigest()
    return Receipt(request_id, await db.write(credentials.note_request, caller, request_id, fingerprint))
