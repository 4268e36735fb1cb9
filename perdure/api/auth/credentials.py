"""From an HTTP request to the call that a use case takes."""

from functools import partial

from fastapi import Request

from perdure.api.mounting import path_of
from perdure.api.origins import may_use_cookie
from perdure.service.callers import Caller
from perdure.service.calls import Call
from perdure.service.process import Process
from perdure.spec.errors import Unauthenticated


def process_of(request: Request) -> Process:
    process: Process = request.app.state.process
    return process


async def authenticate(request: Request, needs_csrf: bool = False) -> Caller:
    """By bearer credential or, with none, by the console's cookie."""
    authenticator = process_of(request).authenticator
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and secret.strip():
        return await authenticator.of_secret(secret.strip())
    session = request.cookies.get(authenticator.cookie)
    if scheme or not session or not may_use_cookie(request.headers):
        raise Unauthenticated("unauthenticated", "Send a key or a token, in the header Authorization: Bearer KEY.")
    csrf_token = request.headers.get("x-csrf-token", "") if needs_csrf else None
    return await authenticator.of_session(session, csrf_token)


def call_of(request: Request, caller: Caller) -> Call:
    return Call(process_of(request), caller, partial(authenticate, request), path_of(request.scope), request.body)
