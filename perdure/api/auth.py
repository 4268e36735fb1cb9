"""Finding out who is calling, and asking the policy before a route runs."""

import hmac
from dataclasses import replace
from typing import Annotated, Any, get_args

import jwt
from fastapi import Depends
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator, ValidationError

from perdure.api.oidc import Issuer
from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import ROOT, Caller, OperatorScope, TenantScope
from perdure.spec.errors import Forbidden, Unauthenticated
from perdure.spec.scalars import TOP_LEVEL, ExternalId, Level
from perdure.spec.values import Json, decode, dumps, normalized
from perdure.store.access import credentials
from perdure.store.apps.releases import DEFAULT_TENANT

MAX_TOKEN_SECONDS = 86_400
_INVALID = "The key or token is not valid."


def _words(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class _Claims(BaseModel):
    """An issuer's claims, after the prefix. With no scopes, the token is an end user's."""

    sub: ExternalId
    tenant: ExternalId = DEFAULT_TENANT
    scopes: Annotated[list[TenantScope], BeforeValidator(_words)] = []
    queues: Annotated[list[str] | None, BeforeValidator(_words)] = None
    level: Level = TOP_LEVEL
    attributes: Json = {}


class Authenticator:
    def __init__(self, services: Services) -> None:
        settings = services.settings
        self._db = services.db
        self._root = settings.api_key.get_secret_value() if settings.api_key else ""
        self._root_mark = f"{ROOT} {self.signature(self._root)[:16]}"
        # Cookies ignore ports, so two stacks on one host need two names.
        self.cookie = f"perdure_{self._db.id}"
        self._prefix = settings.oidc_claim_prefix
        self._issuer = Issuer(settings.oidc_issuer, settings.oidc_audience or "") if settings.oidc_issuer else None

    def signature(self, text: str) -> str:
        return hmac.new(self._db.secret.encode(), text.encode(), "sha256").hexdigest()

    def issue_token(
        self, by: Caller, user: str, attributes: Json, level: int, issued_at: float, expires_at: int
    ) -> str:
        # The attributes travel as text, so that their numbers stay exact.
        claims = {
            "sub": user,
            "tenant": by.tenant,
            "attributes": dumps(attributes),
            "level": level,
            "source": by.source,
            "issued_at": issued_at,
        }
        return jwt.encode(claims | {"exp": expires_at}, self._db.secret, "HS256")

    async def of_request(self, request: HTTPConnection, needs_csrf: bool) -> Caller:
        """By bearer credential or, with none, by the console's cookie."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secret.strip():
            return await self.of_secret(secret.strip())
        if scheme or not (session := request.cookies.get(self.cookie)):
            raise Unauthenticated("unauthenticated", "Send a key or a token, in the header Authorization: Bearer KEY.")
        if (stored := await self._db.read(credentials.find_session, session)) is None:
            raise Unauthenticated("unauthenticated", "The session has ended. Sign in again.")
        if needs_csrf and not self.is_csrf_token(session, request.headers.get("x-csrf-token", "")):
            raise Forbidden("csrf", "The request did not come from the console. Reload the page.")
        return await self.still_valid(replace(Caller(**stored), secret=session))

    def is_csrf_token(self, session: str, token: str) -> bool:
        return hmac.compare_digest(self.signature(session).encode(), token.encode())

    async def of_secret(self, secret: str) -> Caller:
        if self._root and hmac.compare_digest(secret.encode(), self._root.encode()):
            return Caller(ROOT, DEFAULT_TENANT, ["admin", *get_args(OperatorScope)], secret, source=self._root_mark)
        if secret.count(".") != 2:
            if (key := await self._db.read(credentials.find_key, secret)) is None:
                raise Unauthenticated("unauthenticated", _INVALID)
            held: Json = {"subject": key.subject, "queues": key.queues, "level": key.permission_level, "source": key.id}
            return Caller(key.id, key.tenant, key.scopes, secret, **held)
        try:
            header = jwt.get_unverified_header(secret)
            if self._issuer and header.get("alg") != "HS256":
                return await self.still_valid(self._of_issuer(secret, await self._issuer.claims(secret, header)))
            claims = jwt.decode(secret, self._db.secret, ["HS256"], options={"require": ["exp", "sub"]})
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("token_expired", "The token has expired. Get another.") from None
        except jwt.PyJWTError:
            raise Unauthenticated("unauthenticated", _INVALID) from None
        held = {"level": claims["level"], "source": claims["source"], "expires_at": claims["exp"]}
        held["issued_at"] = claims.get("issued_at", 0)
        user = Caller("user", claims["tenant"], ["chat"], secret, claims["sub"], decode(claims["attributes"]), **held)
        return await self.still_valid(user)

    def _of_issuer(self, secret: str, given: Json) -> Caller:
        ours = {
            name.removeprefix(self._prefix): value for name, value in given.items() if name.startswith(self._prefix)
        }
        try:
            claims = _Claims.model_validate(ours | {"sub": given["sub"]})
        except ValidationError as error:
            first = error.errors()[0]
            raise Unauthenticated("bad_claim", f"The claim {self._prefix}{first['loc'][0]}: {first['msg']}") from None
        held: Json = {"attributes": normalized(claims.attributes), "level": claims.level, "expires_at": given["exp"]}
        held["issued_at"] = float(given.get("iat", given["exp"] - MAX_TOKEN_SECONDS))
        if not claims.scopes:
            return Caller("user", claims.tenant, ["chat"], secret, claims.sub, **held)
        held |= {"subject": claims.sub, "queues": claims.queues}
        return Caller(f"oidc {claims.sub}", claims.tenant, list(claims.scopes), secret, **held)

    async def still_valid(self, caller: Caller) -> Caller:
        if caller.source not in (None, self._root_mark):
            key = await self._db.read(credentials.get_key, str(caller.source))
            if key is None or key.revoked_at:
                raise Unauthenticated("unauthenticated", "The key that this came from has been revoked.")
        if caller.owner:
            ended_at = await self._db.read(credentials.tokens_ended_at, caller.tenant, caller.owner)
            if ended_at and caller.issued_at <= ended_at:
                raise Unauthenticated("unauthenticated", "The user of this token has been erased.")
        return caller


class Permission(HTTPBearer):
    """Asks the policy, and describes the bearer scheme in OpenAPI. `wire.Route` has authenticated the caller."""

    def __init__(self, action: Action) -> None:
        super().__init__(scheme_name="bearer")
        self.action = action

    async def __call__(self, request: HTTPConnection) -> Any:
        caller: Caller = request.state.caller
        policy.require(caller, self.action)
        request.state.action = self.action
        return caller


def may(action: Action) -> Any:
    return Depends(Permission(action))


Chatter = Annotated[Caller, may(Action.CONVERSE)]
Reader = Annotated[Caller, may(Action.READ_WORK)]
Backend = Annotated[Caller, may(Action.ACT_FOR_USERS)]
Inspector = Annotated[Caller, may(Action.INSPECT)]
Auditor = Annotated[Caller, may(Action.AUDIT)]
Admin = Annotated[Caller, may(Action.ADMINISTER)]
