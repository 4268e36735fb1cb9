"""Reviews: list them, and decide them."""

from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import may
from perdure.api.content import Text
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import View
from perdure.api.wire import Body, Limit, Page, PathId, courier_of, reached, router, send, services_of
from perdure.service import policy
from perdure.service import reviews as reviewing
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.data import reviews as spec
from perdure.spec.data.reviews import Kind, Word
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store.work import reviews, runs, threads
from perdure.store.work.reviews import Review

routes = router("reviews")
ReviewReader = Annotated[Caller, may(Action.READ_REVIEWS)]
Reviewer = Annotated[Caller, may(Action.DECIDE)]

ReviewStatus = Literal["open", "approved", "rejected", "expired", "cancelled", "done", "retry", "failed"]


class NewDecision(Body):
    decision: Word
    edits: Json | None = None
    result: Any = Field(None, description="With `done`: what the tool would have returned.")
    comment: str | None = Field(None, max_length=10_000)
    revision: int | None = Field(None, ge=1, description="That of the values which were read. Needed after an edit.")


class Decision(View):
    decision: Word
    by: str | None
    edits: dict[str, Any]
    result: Any
    comment: str | None
    at: float
    revision: int | None = Field(None, description="That of the values which its maker saw.")
    void: bool = False


class NewComment(Body):
    text: Annotated[Text, Field(max_length=10_000)]


class Comment(View):
    id: str
    by: str
    text: str
    at: float
    not_taken: Word | None = Field(None, description="It came with this decision, which was refused.")


class ReviewView(View):
    id: str
    kind: Kind
    status: ReviewStatus
    queue: str
    conversation_id: str | None
    run_id: str
    sub_run_id: str | None
    flow: str
    node: str
    user: str | None
    tool: str | None
    reason: str | None
    values: dict[str, Any]
    revision: int = Field(description="Rises with each change of the values.")
    editable: list[str]
    json_schema: dict[str, Any] | None = Field(description="Of the values or, for an unknown outcome, of the result.")
    approvals: int
    decisions: list[Decision]
    comments: list[Comment]
    claimed_by: str | None
    due_at: float | None
    created_at: float


def _shown(review: Review) -> Json:
    renamed: Json = {"conversation_id": review.conversation, "user": review.owner, "run_id": review.root_id}
    renamed |= {"json_schema": review.schema}
    renamed |= {"claimed_by": review.claimant, "sub_run_id": None if review.run_id == review.root_id else review.run_id}
    return {name: renamed[name] if name in renamed else getattr(review, name) for name in ReviewView.model_fields}


async def _find(request: Request, caller: Caller, review_id: str) -> Review:
    review = await reached(request, await services_of(request).db.read(reviews.find, review_id), "review", review_id)
    policy.require_queue(caller, review)
    return review


@routes.get("/reviews", response_model=Page[ReviewView])
async def list_reviews(
    request: Request,
    caller: ReviewReader,
    status: ReviewStatus | None = None,
    kind: Kind | None = None,
    queue: ExternalId | None = None,
    run_id: ExternalId | None = None,
    conversation_id: ExternalId | None = None,
    order: Literal["age", "deadline", "newest"] = "age",
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """Reviews in the caller's queues, oldest first. By `deadline`, only those that have one."""
    filters = {"status": status, "queue": queue, "root_id": run_id, "kind": kind, "conversation": conversation_id}
    db = services_of(request).db
    found, after = await db.read_bulk(reviews.listing, caller.tenant, caller.queues, filters, order, cursor, limit)
    return send({"data": [_shown(review) for review in found], "next": after})


@routes.get("/reviews/{id}", response_model=ReviewView)
async def get_review(request: Request, id: PathId, caller: ReviewReader) -> Response:
    return send(_shown(await _find(request, caller, id)))


@routes.post("/reviews/{id}/decision", response_model=ReviewView)
async def decide(
    request: Request,
    id: PathId,
    body: NewDecision,
    caller: Reviewer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Records a decision. The same one sent again changes nothing; one that is not taken is a 409."""
    services = services_of(request)
    review = await _find(request, caller, id)
    if review.status == "open":
        thread = await services.db.read(lambda tx: threads.get(tx, runs.get(tx, review.run_id).thread_id))
        await courier_of(request).observe(thread)
    await receipt(request, idempotency_key)
    decision = spec.Decision(
        decision=body.decision,
        by=caller.name,
        edits=body.edits or {},
        result=body.result,
        comment=body.comment,
        revision=body.revision,
    )
    return send(_shown(await reviewing.decide(services, caller, review, decision)))


@routes.post("/reviews/{id}/claim", response_model=ReviewView)
async def claim_review(request: Request, id: PathId, caller: Reviewer) -> Response:
    """Keeps the review to the caller for half an hour. Claiming it again renews that."""
    review = await _find(request, caller, id)
    return send(_shown(await services_of(request).db.write(reviewing.claim, caller, review)))


@routes.post("/reviews/{id}/release", response_model=ReviewView)
async def release_review(request: Request, id: PathId, caller: Reviewer) -> Response:
    """Gives up a claim. An admin key can release anyone's."""
    review = await _find(request, caller, id)
    return send(_shown(await services_of(request).db.write(reviewing.release, caller, review)))


@routes.post("/reviews/{id}/comments", response_model=ReviewView)
async def comment_on_review(
    request: Request, id: PathId, body: NewComment, caller: Reviewer, idempotency_key: IdempotencyKey = None
) -> Response:
    review = await _find(request, caller, id)
    noted = await receipt(request, idempotency_key)
    return send(_shown(await services_of(request).db.write(reviewing.comment, caller, review, noted.id, body.text)))
