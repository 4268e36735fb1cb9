"""Reviews: questions put to people, and what they decided."""

import time
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from msgspec import Struct, field, structs
from sqlalchemy import bindparam, select

from perdure.spec.errors import Conflict, Invalid
from perdure.spec.schemas import validate
from perdure.spec.values import Json, digest
from perdure.store import inbox, runs, threads
from perdure.store.journal import Journal, writing
from perdure.store.paging import page
from perdure.store.runs import Run
from perdure.store.tables import reviews
from perdure.store.transaction import Tx

Kind = Literal["approval", "outcome_unknown"]
# For each kind of review, its decisions and the status that each leads to.
DECISIONS = {
    "approval": {"approve": "approved", "reject": "rejected"},
    "outcome_unknown": {"done": "done", "retry": "retry", "failed": "failed"},
}


class Review(Struct):
    id: str
    run_id: str
    node: str
    conversation: str | None
    tenant: str
    owner: str | None
    created_at: float
    kind: Kind
    queue: str
    values: Json
    status: str = "open"
    tool: str | None = None
    reason: str | None = None
    editable: list[str] = field(default_factory=list)
    schema: Json | None = None
    approvals: int = 1
    # Each has `decision`, `by`, `edits`, `result`, `comment` and `at`.
    decisions: list[Json] = field(default_factory=list)
    due_at: float | None = None

    @property
    def verdict(self) -> Json:
        """The decision that closed it."""
        return self.decisions[-1] if self.decisions and self.status in _DECIDED else {}


_DECIDED = {status for decisions in DECISIONS.values() for status in decisions.values()}
_ALL = select(*(reviews.c[name] for name in Review.__struct_fields__))
_BY_ID = _ALL.where(reviews.c.id == bindparam("id"))
_OF_RUN = _ALL.where(reviews.c.run_id == bindparam("run")).order_by(reviews.c.created_at)


def review_id(run: Run, key: str, kind: Kind, generation: int = 0) -> str:
    return digest(run.id, key, kind, generation)


def draft(run: Run, key: str, kind: Kind, queue: str, values: Json, generation: int = 0, **details: Any) -> Review:
    place = (review_id(run, key, kind, generation), run.id, key.partition("/")[0], run.conversation)
    return Review(*place, run.tenant, run.owner, time.time(), kind, queue, values, **details)


def find(tx: Tx, id: str) -> Review | None:
    row = tx.row(_BY_ID, id=id)
    return Review(*row) if row else None


def of_run(tx: Tx, run_id: str) -> list[Review]:
    return [Review(*row) for row in tx.rows(_OF_RUN, run=run_id)]


def listing(
    tx: Tx, tenant: str, queues: Sequence[str] | None, filters: dict[str, str | None], cursor: str | None, limit: int
) -> tuple[list[Review], str | None]:
    wanted = [reviews.c[name] == value for name, value in filters.items() if value is not None]
    query = _ALL.where(reviews.c.tenant == tenant, *wanted)
    rows, after = page(
        tx, query if queues is None else query.where(reviews.c.queue.in_(queues)), reviews, cursor, limit
    )
    return [Review(*row) for row in rows], after


def ensure(journal: Journal, review: Review) -> Review:
    """Opens the review, or returns it as it now stands."""
    if found := find(journal.tx, review.id):
        return found
    journal.tx.insert(reviews, structs.asdict(review))
    journal.emit("review.opened", {"review_id": review.id, "kind": review.kind, "queue": review.queue})
    return review


def ask(tx: Tx, run: Run, review: Review, escalate_to: str | None = None) -> Review | None:
    """Opens the review if need be, and applies its deadline. None if the run takes no more steps."""
    with writing(tx, run) as journal:
        if run.halted:
            return None
        review = ensure(journal, review)
        if review.status == "open" and review.due_at and review.due_at <= time.time():
            if escalate_to:
                review.queue, review.due_at = escalate_to, None
                tx.update(reviews, review.id, queue=escalate_to, due_at=None)
                journal.emit("review.escalated", {"review_id": review.id, "queue": escalate_to})
            else:
                close(journal, review, "expired")
        return review


def close(journal: Journal, review: Review, status: str) -> None:
    review.status = status
    journal.tx.update(reviews, review.id, status=status, values=review.values, decisions=review.decisions)
    journal.emit("review.closed", {"review_id": review.id, "status": status})
    if journal.run.status == "waiting":
        journal.change(status="running")


def conclude(journal: Journal, review: Review, decision: Json) -> None:
    """Closes the review, and wakes the step that waits for it."""
    close(journal, review, DECISIONS[review.kind][decision["decision"]])
    if journal.run.ended_at is None:
        inbox.post(journal.tx, threads.get(journal.tx, journal.run.thread_id), "decision", review.id)


def decide(tx: Tx, seen: Review, decision: Json) -> Review:
    """`decision` has `decision`, `by`, `edits`, `result` and `comment`. Sending the same one again changes nothing."""
    word = decision["decision"]
    if word not in DECISIONS[seen.kind]:
        raise Invalid([("decision", f"a review of kind {seen.kind} takes {' or '.join(DECISIONS[seen.kind])}")])
    with writing(tx, runs.get(tx, seen.run_id)) as journal:
        review = find(tx, seen.id) or seen
        values = edited(review, decision["edits"]) if word == "approve" else review.values
        decision = {**decision, "edits": {k: values[k] for k in decision["edits"] if word == "approve"}}
        if review.status != "open":
            same_result = decision["result"] == review.verdict.get("result")
            if review.verdict.get("decision") == word and values == review.values and same_result:
                return review
            raise Conflict("already_decided", f"This review is closed, with the status {review.status}.")
        if word == "retry" and journal.run.halted:
            raise Conflict("run_closed", "The run has ended, so the tool cannot run again. Decide done or failed.")
        if any(decision.items() <= earlier.items() for earlier in review.decisions if earlier["edits"]):
            return review  # A resent edit must not undo one that came after it.
        _record(journal, review, decision, values)
        return review


def _record(journal: Journal, review: Review, decision: Json, values: Json) -> None:
    if decision["decision"] == "done" and decision["result"] is not None and review.schema:
        try:
            validate(review.schema, decision["result"])
        except Invalid as error:
            raise error.under("result") from None
    if values != review.values:
        review.decisions = [{**earlier, "void": True} for earlier in review.decisions]
    approvers = {earlier["by"] for earlier in review.decisions if not earlier.get("void")}
    if decision["decision"] == "approve" and decision["by"] in approvers:
        return
    review.values = values
    review.decisions.append({**decision, "at": time.time()})
    if decision["decision"] != "approve" or len(approvers) + 1 >= review.approvals:
        conclude(journal, review, decision)
    else:
        journal.tx.update(reviews, review.id, values=values, decisions=review.decisions)


def _is_number(value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def edited(review: Review, edits: Json) -> Json:
    values, errors = dict(review.values), []
    for name, value in edits.items():
        before = values.get(name)
        if _is_number(before) and isinstance(value, str):
            # Clients often send money as a string, to keep it away from floats.
            try:
                value = Decimal(value) if Decimal(value).is_finite() else value
            except InvalidOperation:
                value = edits[name]
        same_type = _is_number(value) if _is_number(before) else before is None or type(value) is type(before)
        if name not in review.editable:
            errors.append((name, f"cannot be edited; the editable values are: {', '.join(review.editable) or 'none'}"))
        elif not same_type and review.schema is None:
            errors.append((name, f"must be of the same type as the value that it replaces, {before!s:.100}"))
        values[name] = value
    try:
        if errors:
            raise Invalid(errors)
        if edits and review.schema:
            validate(review.schema, values)
    except Invalid as error:
        raise error.under("edits") from None
    return values
