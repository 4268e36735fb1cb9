"""What reviewers do: claim, comment and decide."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from perdure.engine.reviews import consent
from perdure.engine.reviews.edits import edited
from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.builtins import PROPOSAL_FLOWS
from perdure.spec.data.reviews import Comment, Decision
from perdure.spec.errors import Conflict, Fault, Invalid
from perdure.spec.values import Json
from perdure.store.transaction import Tx
from perdure.store.work import reviews, runs, threads
from perdure.store.work.reviews import Review

# A claim lapses, so that someone who goes home does not keep a review from the others.
CLAIM_SECONDS = 1800


@contextmanager
def _changing(tx: Tx, seen: Review) -> Iterator[Review]:
    threads.lock(tx, runs.get(tx, seen.run_id).thread_id)
    review = reviews.find(tx, seen.id) or seen
    yield review
    reviews.save(tx, review)


def claim(tx: Tx, caller: Caller, seen: Review) -> Review:
    with _changing(tx, seen) as review:
        if obstacle := consent.obstacle_to(review, caller.name):
            raise obstacle
        review.claimed_by = caller.name
        review.claimed_until = time.time() + CLAIM_SECONDS
        return review


def release(tx: Tx, caller: Caller, seen: Review) -> Review:
    with _changing(tx, seen) as review:
        by = review.claimant if policy.permits(caller, Action.ADMINISTER) else None
        if obstacle := consent.obstacle_to(review, by or caller.name):
            raise obstacle
        review.claimed_by = None
        return review


def comment(tx: Tx, caller: Caller, seen: Review, comment_id: str, text: str) -> Review:
    with _changing(tx, seen) as review:
        if len(review.comments) >= consent.MAX_COMMENTS:
            raise Conflict("too_many_comments", f"A review takes at most {consent.MAX_COMMENTS} comments.")
        if all(earlier.id != comment_id for earlier in review.comments):
            review.comments.append(Comment(comment_id, caller.name, text, time.time()))
        return review


async def decide(services: Services, caller: Caller, review: Review, decision: Decision) -> Review:
    edits = decision.edits
    if edits and decision.decision != "approve":
        raise Invalid([("edits", "go only with approve; with done, give the tool's `result`")])
    policy.require_impartial(caller, review)
    if review.flow in PROPOSAL_FLOWS:
        policy.require(caller, Action.DECIDE_PROPOSALS)
    if edits and review.status == "open":
        _check_with_tool(services, review, edited(review, edits))
    decided = await services.db.write(consent.decide, review, decision)
    if isinstance(decided, Conflict):
        raise decided
    return decided


def _check_with_tool(services: Services, review: Review, values: Json) -> None:
    """The tool's own validators see an edit now, while the reviewer can still correct it."""
    try:
        if review.tool:
            services.toolbox.tool(review.tool).parse(values)
    except Invalid as error:
        raise Invalid(error.errors).under("edits") from None
    except Fault:
        pass  # The tool has gone, which its step will report.
