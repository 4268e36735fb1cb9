"""Explanations of what runs decided, which the paths call decisions, and corrections of them."""

from typing import Annotated

from fastapi import Query

from perdure.api.auth.permissions import Inspector, may
from perdure.api.parameters import IdempotencyKey, Limit, PathId
from perdure.api.routing import router
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.learning import corrections, explanations
from perdure.service.learning.corrections import NewCorrection
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.learning import CorrectionStatus, CorrectionView, Explanation, ExplanationKind
from perdure.spec.scalars import ExternalId

routes = router("decisions")


@routes.get("/decisions")
async def list_decisions(
    call: Inspector,
    run_id: ExternalId | None = None,
    conversation_id: ExternalId | None = None,
    user: ExternalId | None = None,
    flow: ExternalId | None = None,
    node: ExternalId | None = None,
    kind: ExplanationKind | None = None,
    subject: ExternalId | None = None,
    cut: bool | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: ExternalId | None = None,
) -> Page[Explanation]:
    """The newest run's first. A page holds whole runs, so it may pass `limit`; go on while there is a `next`."""
    return await explanations.list_explanations(
        call, run_id, conversation_id, user, flow, node, kind, subject, cut, limit, cursor
    )


@routes.post("/decisions/{id}/correction")
async def correct_decision(
    call: Annotated[Call, may(Action.CORRECT)], id: PathId, body: NewCorrection, idempotency_key: IdempotencyKey = None
) -> CorrectionView:
    """Teaches later work, and changes nothing in this run. Giving what was decided confirms it."""
    return await corrections.correct_decision(call, id, body, idempotency_key)


@routes.get("/corrections")
async def list_corrections(
    call: Inspector,
    run_id: ExternalId | None = None,
    proposal: ExternalId | None = None,
    status: CorrectionStatus | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Page[CorrectionView]:
    """Newest first. Below permission level 5, their values are left out."""
    return await corrections.list_corrections(call, run_id, proposal, status, limit, cursor)
