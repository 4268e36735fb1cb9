"""Trading a one-time link or a credential for a session cookie."""

import secrets
import time
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from perdure.api.wire import parts_of, services_of
from perdure.console.visit import HEADERS, Visit
from perdure.service.callers import Caller
from perdure.spec.errors import Forbidden, TooLarge, Unauthenticated
from perdure.store.access import credentials

routes = APIRouter(prefix="/console", include_in_schema=False)

SESSION_SECONDS = 12 * 3600
MAX_FORM_BYTES = 32_000


async def _signed_in(request: Request, caller: Caller, wanted: str = "") -> Response:
    secret = secrets.token_urlsafe(32)
    expires_at = min(time.time() + SESSION_SECONDS, caller.expires_at or float("inf"))
    await services_of(request).db.write(credentials.open_session, secret, caller.stored(), expires_at, is_link=False)
    response = RedirectResponse(wanted if wanted.startswith("/console/") else "/console", 303, HEADERS)
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(parts_of(request).authenticator.cookie, secret, SESSION_SECONDS, httponly=True, secure=secure)
    return response


async def _own_form(request: Request) -> dict[str, str]:
    """No session exists yet to tie a token to, so it goes by where the browser says that the form came from."""
    site = request.headers.get("sec-fetch-site")
    origin = request.headers.get("origin")
    if site != "same-origin" and (site or (origin and origin.partition("://")[2] != request.headers.get("host"))):
        raise Forbidden("csrf", "The form did not come from the console.")
    body = b""
    async for part in request.stream():
        if len(body := body + part) > MAX_FORM_BYTES:
            raise TooLarge("too_large", "The form is too large.")
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}


@routes.get("/login")
async def follow_link(request: Request, code: str = "") -> Response:
    if code and (stored := await services_of(request).db.write(credentials.end_session, code, is_link=True)):
        return await _signed_in(request, Caller(**stored))
    return Visit(request, None).page("login.html", 401 if code else 200, spent=bool(code))


@routes.post("/login")
async def sign_in(request: Request) -> Response:
    form = await _own_form(request)
    try:
        caller = await parts_of(request).authenticator.of_secret(form.get("key", "").strip())
    except Unauthenticated:
        caller = None
    if caller is None or caller.owner:
        return Visit(request, None).page("login.html", 401, refused=True, wanted=form.get("wanted", ""))
    return await _signed_in(request, caller, form.get("wanted", ""))


@routes.post("/logout")
async def sign_out(request: Request) -> Response:
    await _own_form(request)
    name = parts_of(request).authenticator.cookie
    response = RedirectResponse("/console/login", 303, HEADERS)
    await services_of(request).db.write(credentials.end_session, request.cookies.get(name, ""), is_link=False)
    response.delete_cookie(name)
    return response
