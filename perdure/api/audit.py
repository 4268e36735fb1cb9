"""Reading and exporting the audit log."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from perdure.api.auth import Auditor
from perdure.api.views import View
from perdure.api.wire import Limit, Page, parts_of, router, send, services_of
from perdure.spec.values import encode
from perdure.store.access import audit

routes = router("audit")

_LINES = "application/x-ndjson"


class Entry(View):
    tenant: str
    seq: int
    at: int = Field(description="Milliseconds since 1970.")
    kind: str
    actor: str | None
    data: dict[str, Any]
    previous: str
    hash: str


@routes.get("/audit", response_model=Page[Entry])
async def list_audit_entries(
    request: Request,
    caller: Auditor,
    limit: Limit = 100,
    cursor: Annotated[int, Query(ge=0, lt=2**62)] = 0,
    newest_first: bool = False,
) -> Response:
    found = await services_of(request).db.read_bulk(audit.page, caller.tenant, cursor, limit + 1, newest_first)
    return send({"data": found[:limit], "next": str(found[limit - 1]["seq"]) if len(found) > limit else None})


@routes.get("/audit/export", response_class=Response, responses={200: {"content": {_LINES: {}}}})
async def export_audit_log(request: Request, caller: Auditor) -> Response:
    """The whole log, an entry on each line, for `perdure audit verify`."""

    async def lines() -> AsyncIterator[bytes]:
        cursor = 0
        while found := await services_of(request).db.read_bulk(audit.page, caller.tenant, cursor, 2000):
            await parts_of(request).authenticator.of_request(request, needs_csrf=False)
            cursor = found[-1]["seq"]
            yield b"".join(encode(entry) + b"\n" for entry in found)

    headers = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
    return StreamingResponse(lines(), headers=headers, media_type=_LINES)
