"""One-time links, by which a browser signs in to the console."""

import secrets
import time

from fastapi import Request, Response

from perdure.api.auth import Admin
from perdure.api.views import View
from perdure.api.wire import router, send, services_of
from perdure.service.callers import Caller
from perdure.store.access import credentials
from perdure.store.database import Database

routes = router("access")

LINK_SECONDS = 3600


class Login(View):
    path: str
    expires_at: float


async def login_link(db: Database, caller: Caller) -> dict[str, str | float]:
    code = secrets.token_urlsafe(24)
    expires_at = time.time() + LINK_SECONDS
    await db.write(credentials.open_session, code, caller.stored(), expires_at, is_link=True)
    return {"path": f"/console/login?code={code}", "expires_at": expires_at}


@routes.post("/logins", response_model=Login)
async def create_login_link(request: Request, caller: Admin) -> Response:
    """A link that signs one browser in as the caller. It works once, within an hour."""
    return send(await login_link(services_of(request).db, caller))
