"""What reviewers do: claim, comment and decide."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal

from perdure.spec.errors import Conflict, Invalid
from perdure.spec.schemas import fields_of, validate
from perdure.spec.values import Json, decode
from perdure.store import reviews, runs
from perdure.store.journal import Journal, writing
from perdure.store.reviews import DECISIONS, Review
from perdure.store.transaction import Tx

# A claim lapses, so that someone who goes home does not keep a review from the others.
CLAIM_SECONDS = 1800
MAX_COMMENTS = 1000
# Keys with no subject are known by this prefix. Nothing says that they are different people, so they count as one.
UNNAMED = "key "


@contextmanager
def _locked(tx: Tx, seen: Review) -> Iterator[tuple[Journal, Review]]:
    with writing(tx, runs.get(tx, seen.run_id)) as journal:
        yield journal, reviews.find(tx, seen.id) or seen


def _require_free(review: Review, by: str) -> None:
    if review.status != "open":
        raise Conflict("already_decided", f"This review is closed, with the status {review.status}.")
    if review.claimant not in (None, by):
        raise Conflict("claimed", f"{review.claimant} has claimed this review.")


def claim(tx: Tx, seen: Review, by: str) -> Review:
    with _locked(tx, seen) as (_, review):
        _require_free(review, by)
        review.claimed_by, review.claimed_until = by, time.time() + CLAIM_SECONDS
        reviews.save(tx, review)
        return review


def release(tx: Tx, seen: Review, by: str, force: bool) -> Review:
    with _locked(tx, seen) as (_, review):
        _require_free(review, review.claimant or by if force else by)
        review.claimed_by = None
        reviews.save(tx, review)
        return review


def comment(tx: Tx, seen: Review, comment_id: str, by: str, text: str) -> Review:
    with _locked(tx, seen) as (_, review):
        if len(review.comments) >= MAX_COMMENTS:
            raise Conflict("too_many_comments", f"A review takes at most {MAX_COMMENTS} comments.")
        if all(earlier["id"] != comment_id for earlier in review.comments):
            review.comments.append({"id": comment_id, "by": by, "text": text, "at": time.time()})
            reviews.save(tx, review)
        return review


def decide(tx: Tx, seen: Review, decision: Json) -> Review:
    """`decision` has `decision`, `by`, `edits`, `result` and `comment`. Sending the same one again changes nothing."""
    word = decision["decision"]
    if word == "defer" and seen.kind == "approval":
        return _defer(tx, seen, decision)
    if word not in DECISIONS[seen.kind]:
        raise Invalid([("decision", f"a review of kind {seen.kind} takes {' or '.join(DECISIONS[seen.kind])}")])
    with _locked(tx, seen) as (journal, review):
        try:
            values = edited(review, decision["edits"]) if word == "approve" else review.values
        except Invalid:
            _require_free(review, decision["by"])
            raise
        decision = {**decision, "edits": {name: values[name] for name in decision["edits"]}}
        same = (review.verdict.get("decision"), review.verdict.get("result")) == (word, decision["result"])
        if same and values == review.values:
            return review
        _require_free(review, decision["by"])
        if word == "retry" and review.kind == "outcome_unknown" and journal.run.halted:
            raise Conflict("run_closed", "The run is over, so the tool cannot run again. Decide done or failed.")
        # A resent edit must not undo one that came after it.
        if not any(decision.items() <= earlier.items() for earlier in review.decisions if earlier["edits"]):
            _record(journal, review, decision, values)
        return review


def _defer(tx: Tx, seen: Review, decision: Json) -> Review:
    """It stays open, and goes to the back of its queue. Its deadline stands."""
    with _locked(tx, seen) as (journal, review):
        _require_free(review, decision["by"])
        if not (review.decisions and decision.items() <= review.decisions[-1].items()):
            reviews.record(journal, review, decision)
            review.claimed_by, review.created_at = None, time.time()
            reviews.save(tx, review)
        return review


def _person(by: str | None) -> str | None:
    return UNNAMED if by and by.startswith(UNNAMED) else by


def _record(journal: Journal, review: Review, decision: Json, values: Json) -> None:
    if decision["decision"] == "done" and decision["result"] is not None and review.schema:
        try:
            validate(review.schema, decision["result"])
        except Invalid as error:
            raise error.under("result") from None
    if values != review.values:
        review.decisions = [{**earlier, "void": True} for earlier in review.decisions]
    approvers = {_person(d["by"]) for d in review.decisions if d["decision"] == "approve" and not d.get("void")}
    if decision["decision"] == "approve" and _person(decision["by"]) in approvers:
        return
    review.values, review.claimed_by = values, None
    if decision["decision"] != "approve" or len(approvers) + 1 >= review.approvals:
        reviews.conclude(journal, review, decision)
    else:
        reviews.record(journal, review, decision)
        reviews.save(journal.tx, review)


def _is_number(value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def edited(review: Review, edits: Json) -> Json:
    """The values that an approval with these edits would approve."""
    values, errors = dict(review.values), []
    declared = fields_of(review.schema or {})
    for name, value in edits.items():
        before = values.get(name)
        if isinstance(value, str) and (_is_number(before) or declared.get(name, {}).get("type") == "number"):
            # Clients often send money as a string, to keep it away from floats.
            with suppress(ValueError, RecursionError):
                value = number if _is_number(number := decode(value)) else value
        same_type = _is_number(value) if _is_number(before) else before is None or type(value) is type(before)
        if name not in review.editable:
            errors.append((name, f"cannot be edited; the editable values are: {', '.join(review.editable) or 'none'}"))
        elif not same_type and name not in declared:
            errors.append((name, f"must be of the same type as the value that it replaces, {before!s:.100}"))
        values[name] = value
    try:
        if errors:
            raise Invalid(errors)
        if review.schema and (edits or not review.tool):
            validate(review.schema, values)
    except Invalid as error:
        raise error.under("edits") from None
    return values
