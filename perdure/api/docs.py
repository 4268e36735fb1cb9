"""The HTTP reference as one page, drawn from the OpenAPI description. It loads nothing and runs no script."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader

from perdure.api.mounting import prefix_of
from perdure.spec.values import Json

routes = APIRouter(include_in_schema=False)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def _render(described: Json) -> str:
    by_tag: dict[str, list[Json]] = {}
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            by_tag.setdefault(operation["tags"][0], []).append(operation | {"method": method.upper(), "path": path})
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    return templates.get_template("docs.html").render(
        info=described["info"], by_tag=by_tag, schemas=described["components"]["schemas"]
    )


@routes.get("/docs")
async def browse(request: Request) -> Response:
    """Open to all, as /openapi.json is. It is drawn once."""
    state = request.app.state
    if not hasattr(state, "docs"):
        state.docs = await asyncio.to_thread(lambda: _render(request.app.openapi()))
    page = state.docs.replace('href="/', f'href="{prefix_of(request.scope)}/')
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})
