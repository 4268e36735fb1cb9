"""Reading and exporting the audit log."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from perdure.api.auth.permissions import Auditor
from perdure.api.parameters import Limit
from perdure.api.routing import router
from perdure.service import audit
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.audit import AuditEntry

routes = router("audit")


_LINES = "application/x-ndjson"


@routes.get("/audit")
async def list_audit_entries(
    call: Auditor, limit: Limit = 100, cursor: Annotated[int, Query(ge=0, lt=2**62)] = 0, newest_first: bool = False
) -> Page[AuditEntry]:
    return await audit.list_audit_entries(call, limit, cursor, newest_first)


@routes.get("/audit/export", response_class=Response, responses={200: {"content": {_LINES: {}}}})
async def export_audit_log(call: Auditor) -> Response:
    """The whole log, an entry on each line, for `perdure audit verify`."""
    headers = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
    return StreamingResponse(audit.export_audit_log(call), headers=headers, media_type=_LINES)
