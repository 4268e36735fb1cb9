"""Replies about the audit log."""

from typing import Annotated

from perdure.spec.data.replies import Closed, Doc
from perdure.spec.values import Json


class AuditEntry(Closed):
    tenant: str
    seq: int
    at: Annotated[int, Doc("Milliseconds since 1970.")]
    kind: str
    actor: str | None
    data: Json
    previous: str
    hash: str
