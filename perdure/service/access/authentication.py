"""Finding out who is calling, from a key, a token or a session of the console."""

import hmac
from dataclasses import replace
from typing import Annotated, get_args

import jwt
from pydantic import BaseModel, BeforeValidator, ValidationError

from perdure.runtime.services import Services
from perdure.service.access.oidc import Issuer
from perdure.service.callers import ROOT, Caller
from perdure.spec.data.replies.access import OperatorScope, TenantScope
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

    async def of_session(self, session: str, csrf_token: str | None = None) -> Caller:
        """Pass `csrf_token` for a call that changes something."""
        stored = await self._db.read(credentials.find_session, session)
        if stored is None:
            raise Unauthenticated("unauthenticated", "The session has ended. Sign in again.")
        if csrf_token is not None and not self.is_csrf_token(session, csrf_token):
            raise Forbidden("csrf", "The request did not come from the console. Reload the page.")
        return await self.still_valid(replace(Caller(**stored), secret=session))

    def is_csrf_token(self, session: str, token: str) -> bool:
        return hmac.compare_digest(self.signature(session).encode(), token.encode())

    async def of_secret(self, secret: str) -> Caller:
        if self._root and hmac.compare_digest(secret.encode(), self._root.encode()):
            return Caller(ROOT, DEFAULT_TENANT, ["admin", *get_args(OperatorScope)], secret, source=self._root_mark)
        if secret.count(".") != 2:
            return await self._of_key(secret)
        try:
            header = jwt.get_unverified_header(secret)
            if self._issuer and header.get("alg") != "HS256":
                return await self.still_valid(self._of_issuer(secret, await self._issuer.claims(secret, header)))
            claims = jwt.decode(secret, self._db.secret, ["HS256"], options={"require": ["exp", "sub"]})
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("token_expired", "The token has expired. Get another.") from None
        except jwt.PyJWTError:
            raise Unauthenticated("unauthenticated", _INVALID) from None
        user = Caller(
            "user",
            claims["tenant"],
            ["chat"],
            secret,
            owner=claims["sub"],
            attributes=decode(claims["attributes"]),
            level=claims["level"],
            source=claims["source"],
            issued_at=claims.get("issued_at", 0),
            expires_at=claims["exp"],
        )
        return await self.still_valid(user)

    async def _of_key(self, secret: str) -> Caller:
        key = await self._db.read(credentials.find_key, secret)
        if key is None:
            raise Unauthenticated("unauthenticated", _INVALID)
        return Caller(
            key.id,
            key.tenant,
            key.scopes,
            secret,
            subject=key.subject,
            queues=key.queues,
            level=key.permission_level,
            source=key.id,
        )

    def _of_issuer(self, secret: str, given: Json) -> Caller:
        ours = {
            name.removeprefix(self._prefix): value for name, value in given.items() if name.startswith(self._prefix)
        }
        try:
            claims = _Claims.model_validate(ours | {"sub": given["sub"]})
        except ValidationError as error:
            first = error.errors()[0]
            raise Unauthenticated("bad_claim", f"The claim {self._prefix}{first['loc'][0]}: {first['msg']}") from None
        user = Caller(
            "user",
            claims.tenant,
            ["chat"],
            secret,
            owner=claims.sub,
            attributes=normalized(claims.attributes),
            level=claims.level,
            issued_at=float(given.get("iat", given["exp"] - MAX_TOKEN_SECONDS)),
            expires_at=given["exp"],
        )
        if not claims.scopes:
            return user
        return replace(
            user,
            id=f"oidc {claims.sub}",
            scopes=list(claims.scopes),
            owner=None,
            subject=claims.sub,
            queues=claims.queues,
        )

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
