"""Asking for a review from any step."""

from typing import TypedDict

from perdure.engine.pending import joining
from perdure.engine.reviews import consent
from perdure.engine.steps.context import StepContext
from perdure.spec.data.steps import STOPPED, StepResult, Wait, Waiting
from perdure.spec.tools import Terms
from perdure.spec.values import Json
from perdure.store.work.reviews import Review


def waiting_for(ctx: StepContext, review: Review) -> StepResult:
    return Waiting(f"{review.kind} review, in queue {review.queue}", wait=Wait(ctx.step.key, review.next_alarm))


async def join_or_caution(ctx: StepContext, draft: Review) -> bool:
    """Raises if another turn waits for the same approval. True if for a similar one, as the draft then says."""
    if not joining.may_meet_others(ctx.run):
        return False
    caution = await ctx.services.db.read(joining.check_review, ctx.run, draft)
    draft.reason = " ".join(filter(None, (draft.reason, caution))) or None
    return caution is not None


async def ask(ctx: StepContext, draft: Review, terms: Terms) -> Review | StepResult:
    """The review once it is closed; until then, the result that makes the step wait for it."""
    found = await ctx.services.db.write(consent.request, ctx.run, ctx.step.key, draft, terms)
    if found is None:
        return STOPPED
    return waiting_for(ctx, found) if found.status == "open" else found


class Verdict(TypedDict):
    """The output of a `review` node."""

    approved: bool
    values: Json
    by: str | None
    comment: str | None


def verdict_of(closed: Review) -> Verdict:
    decision = closed.verdict
    comment = "No decision was made in time." if closed.status == "expired" else decision.comment if decision else None
    return Verdict(
        approved=closed.status == "approved",
        values=closed.values,
        by=decision.by if decision else None,
        comment=comment,
    )
