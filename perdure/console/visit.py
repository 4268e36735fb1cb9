"""One request for a page: who asks, in which language, and the way to the API on their behalf."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

import httpx2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from perdure.api.problems import status_of
from perdure.api.wire import parts_of, services_of
from perdure.console.rendering import render
from perdure.service.callers import Caller
from perdure.spec.errors import Fault, Unauthenticated
from perdure.spec.values import decode, encode

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Refused(Exception):
    """The API's answer, when that was an error."""

    def __init__(self, status: int, detail: str) -> None:
        self.status = status
        self.detail = detail


class Visit:
    def __init__(self, request: Request, caller: Caller | None) -> None:
        self.request = request
        self.caller = caller
        authenticator = parts_of(request).authenticator
        self.csrf = authenticator.signature(session) if (session := request.cookies.get(authenticator.cookie)) else ""
        self.query = {name: value.strip() for name, value in request.query_params.items() if value.strip()}

    def may(self, *scopes: Any) -> bool:
        return self.caller is not None and any(map(self.caller.has, scopes))

    def asked(self, *names: str) -> dict[str, str]:
        return {name: self.query[name] for name in names if name in self.query}

    def url(self, **changes: object) -> str:
        """This page with another query."""
        query = {name: value for name, value in (self.query | {"cursor": None} | changes).items() if value}
        return f"?{urlencode(query)}"

    async def api(self, path: str, body: object = None, /, **query: Any) -> Any:
        """Calls this process's own API with the visitor's credential."""
        given = {name: value for name in ("authorization", "cookie") if (value := self.request.headers.get(name))}
        headers = {name.encode(): value.encode("latin-1") for name, value in given.items()}
        headers |= {b"x-csrf-token": self.csrf.encode(), b"content-type": b"application/json"}
        url = f"http://console/v1/{path}?{urlencode(query)}"
        content = None if body is None else encode(body)
        asking = httpx2.Request("POST" if content else "GET", url, headers=headers, content=content)
        reply = await httpx2.ASGITransport(self.request.app).handle_async_request(asking)
        found = decode(await reply.aread() or b"{}")
        if not reply.is_success:
            raise Refused(reply.status_code, found.get("detail", ""))
        return found

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        cookies = self.request.cookies
        accepted = self.request.headers.get("accept-language", "")
        language = "zh" if cookies.get("perdure_language", accepted).lower().startswith("zh") else "en"
        theme = cookies.get("perdure_theme") if cookies.get("perdure_theme") in ("light", "dark") else None
        shared = {"visit": self, "theme": theme, "app": services_of(self.request).current.app}
        return HTMLResponse(render(template, language, shared | values), status_code, HEADERS)


class _PageRoute(APIRoute):
    """Whatever goes wrong is shown as a page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def shown(request: Request) -> Response:
            visit = request.state.visit = Visit(request, None)
            try:
                visit.caller = await parts_of(request).authenticator.of_request(request, needs_csrf=False)
                return await handle(request)
            except Unauthenticated:
                wanted = (
                    f"{request.scope['raw_path'].decode('latin-1')}?{request.scope['query_string'].decode('latin-1')}"
                )
                return visit.page("login.html", 401, wanted=wanted)
            except Refused as refusal:
                return visit.page("error.html", refusal.status, status=refusal.status, detail=refusal.detail)
            except (Fault, RequestValidationError) as error:
                return visit.page(
                    "error.html", status_of(error), status=status_of(error), detail=getattr(error, "message", "")
                )

        return shown


def page_router() -> APIRouter:
    return APIRouter(prefix="/console", route_class=_PageRoute, include_in_schema=False)
