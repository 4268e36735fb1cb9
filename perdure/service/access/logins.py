"""Sessions of the console, and the one-time links that open them."""

import secrets
import time

from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.calls import AllowedCall, requires
from perdure.spec.data.replies.access import Login
from perdure.store.access import credentials
from perdure.store.database import Database

LINK_SECONDS = 3600
SESSION_SECONDS = 12 * 3600


async def login_link(db: Database, caller: Caller) -> Login:
    code = secrets.token_urlsafe(24)
    expires_at = time.time() + LINK_SECONDS
    await db.write(credentials.open_session, code, caller.stored(), expires_at, is_link=True)
    return {"path": f"/console/login?code={code}", "expires_at": expires_at}


@requires(Action.ADMINISTER)
async def create_login_link(call: AllowedCall) -> Login:
    return await login_link(call.db, call.caller)


async def redeem_link(db: Database, code: str) -> Caller | None:
    """Whom the link stands for. None if it is spent or has expired."""
    stored = await db.write(credentials.end_session, code, is_link=True)
    return Caller(**stored) if stored else None


async def open_session(db: Database, caller: Caller) -> str:
    """Returns the secret for the browser's cookie."""
    secret = secrets.token_urlsafe(32)
    expires_at = min(time.time() + SESSION_SECONDS, caller.expires_at or float("inf"))
    await db.write(credentials.open_session, secret, caller.stored(), expires_at, is_link=False)
    return secret


async def end_session(db: Database, secret: str) -> None:
    await db.write(credentials.end_session, secret, is_link=False)
