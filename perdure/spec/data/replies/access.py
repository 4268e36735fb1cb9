"""Replies about keys, tokens and logins."""

from typing import Literal

from perdure.spec.data.replies import Closed, Number

# These see across tenants, so `admin` does not include them, and only the first admin key grants them.
OperatorScope = Literal["metrics", "decrypt"]


TenantScope = Literal["chat", "review", "search", "knowledge", "audit", "admin"]


Scope = Literal[TenantScope, OperatorScope]


class KeyView(Closed):
    id: str
    tenant: str
    scopes: list[Scope]
    subject: str | None
    queues: list[str] | None
    permission_level: int
    revoked_at: Number | None
    created_at: Number


class MadeKey(KeyView):
    key: str


class TokenView(Closed):
    token: str
    expires_at: int


class Login(Closed):
    path: str
    expires_at: Number
