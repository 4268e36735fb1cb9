"""Whether a service answers."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from perdure.remote import web
from perdure.spec.remotes import Service
from perdure.tools.context import ToolError

SECONDS = 5
_PATHS = {"a2a": "/.well-known/agent-card.json", "model": "/models", "knowledge": "/v1/rag/health"}


async def trouble_with(
    name: str, service: Service, folder: Path, count_workers: Callable[[str], Awaitable[int | None]]
) -> str | None:
    try:
        with web.explained(name, sent=False):
            async with asyncio.timeout(SECONDS + 1):
                if service.temporal:
                    return None if await count_workers(web.filled(service.temporal)) else "No worker is polling."
                return await (_ask_mcp(name, service, folder) if service.mcp else _ask_web(service))
    except ToolError as error:
        return error.message


async def _ask_mcp(name: str, service: Service, folder: Path) -> str | None:
    from perdure.remote.mcp_client import tools_of

    return None if await tools_of(name, service, folder, SECONDS) else "It has no tools."


async def _ask_web(service: Service) -> str | None:
    url = web.filled(service.health) or web.filled(getattr(service, service.kind)).rstrip("/") + _PATHS.get(
        service.kind, ""
    )
    async with web.client_for(service, url, SECONDS) as http, http.stream("GET", url) as reply:
        # A tool's own address need not take a GET, so there any answer but a server error will do.
        well = reply.is_success or (service.http and not service.health and not reply.is_server_error)
    return None if well else f"It answered {reply.status_code}."
