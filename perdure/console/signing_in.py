"""Trading a one-time link or a credential for a session cookie."""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from perdure.api.auth.credentials import process_of
from perdure.api.mounting import prefix_of
from perdure.api.origins import is_from_elsewhere
from perdure.console.page_request import HEADERS, PageRequest
from perdure.service.access import logins
from perdure.service.callers import Caller
from perdure.spec.errors import Forbidden, TooLarge, Unauthenticated

routes = APIRouter(prefix="/console", include_in_schema=False)

MAX_FORM_BYTES = 32_000


async def _signed_in(request: Request, caller: Caller, wanted: str = "") -> Response:
    secret = await logins.open_session(process_of(request).services.db, caller)
    prefix = prefix_of(request.scope)
    home = f"{prefix}/console"
    response = RedirectResponse(wanted if wanted.startswith(f"{home}/") else home, 303, HEADERS)
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    name = process_of(request).authenticator.cookie
    response.set_cookie(name, secret, logins.SESSION_SECONDS, path=prefix or "/", httponly=True, secure=secure)
    return response


async def _own_form(request: Request) -> dict[str, str]:
    """No session exists yet to tie a token to, so it goes by where the browser says that the form came from."""
    if is_from_elsewhere(request.headers):
        raise Forbidden("csrf", "The form did not come from the console.")
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > MAX_FORM_BYTES:
            raise TooLarge("too_large", "The form is too large.")
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}


@routes.get("/login")
async def follow_link(request: Request, code: str = "") -> Response:
    caller = await logins.redeem_link(process_of(request).services.db, code) if code else None
    if caller:
        return await _signed_in(request, caller)
    return PageRequest(request, None).page("login.html", 401 if code else 200, spent=bool(code))


@routes.post("/login")
async def sign_in(request: Request) -> Response:
    form = await _own_form(request)
    try:
        caller = await process_of(request).authenticator.of_secret(form.get("key", "").strip())
    except Unauthenticated:
        caller = None
    if caller is None or caller.owner:
        return PageRequest(request, None).page("login.html", 401, refused=True, wanted=form.get("wanted", ""))
    return await _signed_in(request, caller, form.get("wanted", ""))


@routes.post("/logout")
async def sign_out(request: Request) -> Response:
    await _own_form(request)
    name = process_of(request).authenticator.cookie
    prefix = prefix_of(request.scope)
    response = RedirectResponse(f"{prefix}/console/login", 303, HEADERS)
    await logins.end_session(process_of(request).services.db, request.cookies.get(name, ""))
    response.delete_cookie(name, path=prefix or "/")
    return response
