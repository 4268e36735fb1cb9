"""Tokens from the operator's OpenID Connect issuer."""

import asyncio
import time
from typing import Any

import httpx2
import jwt

from perdure.spec.errors import Unauthenticated, Unavailable
from perdure.spec.values import Json

# Never a shared-secret one, with which the issuer's public key would do for signing.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
KEYS_SECONDS = 600
# An unknown key id makes it look again, but no more often than this.
REFETCH_SECONDS = 5


class Issuer:
    def __init__(self, url: str, audience: str) -> None:
        self._url = url
        self._audience = audience
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = -float("inf")
        self._fetching = asyncio.Lock()

    async def _key(self, key_id: str | None) -> jwt.PyJWK | None:
        def is_stale() -> bool:
            return time.monotonic() - self._fetched_at > (KEYS_SECONDS if key_id in self._keys else REFETCH_SECONDS)

        if is_stale() or key_id not in self._keys:
            async with self._fetching:
                if is_stale():
                    self._fetched_at = time.monotonic()
                    self._keys = await self._fetch() or self._keys
        if not self._keys:
            raise Unavailable("issuer_unavailable", f"The signing keys of {self._url} cannot be fetched.")
        return self._keys.get(key_id)

    async def _fetch(self) -> dict[str | None, jwt.PyJWK]:
        try:
            async with httpx2.AsyncClient(timeout=3) as http:
                described = (await http.get(f"{self._url.rstrip('/')}/.well-known/openid-configuration")).json()
                keys = jwt.PyJWKSet.from_dict((await http.get(described["jwks_uri"])).json()).keys
        except (httpx2.HTTPError, jwt.PyJWTError, ValueError, KeyError, TypeError):
            return {}
        signing = {key.key_id: key for key in keys if key.public_key_use in (None, "sig")}
        return signing | ({None: keys[0]} if len(keys) == 1 else {})

    async def claims(self, token: str, header: Json) -> Json:
        key: Any = await self._key(header.get("kid"))
        if key is None or header.get("alg") not in ALGORITHMS:
            raise Unauthenticated("unauthenticated", "The token is not signed with a key of the issuer.")
        checks: Json = {"audience": self._audience, "issuer": self._url, "options": {"require": ["exp", "sub"]}}
        return jwt.decode(token, key, ALGORITHMS, leeway=10, **checks)
