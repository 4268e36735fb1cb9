"""Replies about batches."""

from typing import Annotated, Any, Literal

from perdure.spec.data.replies import Closed, Doc, ErrorInfo, Number, Status

RowStatus = Status | Literal["pending", "refused", "deleted"]


class BatchView(Closed):
    id: str
    flow: str
    version: str
    status: Annotated[
        Literal["running", "waiting", "finished"], Doc("It is `waiting` when all that is left are runs that wait.")
    ]
    total: int
    counts: Annotated[dict[str, int], Doc("How many rows have each status.")]
    held_by: Annotated[ErrorInfo | None, Doc("The limit that keeps its next row from beginning.")]
    created_at: Number


class BatchRowView(Closed):
    row: Annotated[int, Doc("Its place in the request, counted from 1.")]
    status: RowStatus
    run_id: str | None
    external_id: str | None
    output: Any
    error: ErrorInfo | None
