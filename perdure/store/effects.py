"""The ledger of effects. A row is committed before a `once` tool is called, so no attempt can call it again."""

from typing import Any, Literal

from msgspec import Struct, structs
from sqlalchemy import bindparam, select

from perdure.spec.messages import failure, success
from perdure.spec.steps import UNDO
from perdure.spec.values import Json, digest
from perdure.store import audit, reviews, runs, waits
from perdure.store.journal import Journal, writing
from perdure.store.reviews import Review
from perdure.store.runs import Run
from perdure.store.tables import effects
from perdure.store.transaction import Tx, ownership


class Effect(Struct):
    run_id: str
    key: str
    # Raised only by a person's retry, or by the other system's word that nothing happened.
    generation: int
    tool: str
    arguments: Json
    queue: str
    deadline: float
    created_at: float
    undo: Literal["due", "done", "skipped"] | None = None
    # Null while the outcome is unknown.
    result: Json | None = None
    # It is known to have left nothing behind, and the next generation may run.
    spent: bool = False

    @property
    def is_undo(self) -> bool:
        return self.key.startswith(f"{UNDO}:")


_OF_RUN = select(*(effects.c[name] for name in Effect.__struct_fields__)).where(effects.c.run_id == bindparam("run"))
_THE_ONE = (effects.c.key == bindparam("step"), effects.c.generation == bindparam("attempt"))
_ONE = _OF_RUN.where(*_THE_ONE)
_IN_ORDER = _OF_RUN.order_by(effects.c.created_at)
_CHANGE = effects.update().where(effects.c.run_id == bindparam("run"), *_THE_ONE)


def find(tx: Tx, run_id: str, key: str, generation: int) -> Effect | None:
    row = tx.row(_ONE, run=run_id, step=key, attempt=generation)
    return Effect(*row) if row else None


def of_run(tx: Tx, run_id: str) -> list[Effect]:
    return [Effect(*row) for row in tx.rows(_IN_ORDER, run=run_id)]


def change(tx: Tx, /, effect: Effect, **fields: Any) -> None:
    tx.run(_CHANGE, run=effect.run_id, step=effect.key, attempt=effect.generation, **fields)


def claim(tx: Tx, run: Run, effect: Effect) -> bool:
    """True for exactly one caller, who may then call the tool."""
    with writing(tx, run):
        allowed = run.ended_at is None if effect.is_undo else not run.halted
        if claimed := allowed and tx.insert_new(effects, ownership(run) | structs.asdict(effect)):
            note(tx, run, effect, "started")
        return claimed


def note(tx: Tx, run: Run, effect: Effect, event: str, status: str | None = None) -> None:
    facts = {"run_id": effect.run_id, "step": effect.key, "generation": effect.generation, "tool": effect.tool}
    facts |= {"arguments_digest": digest(effect.run_id, effect.arguments)} | ({"status": status} if status else {})
    audit.note(tx, run.tenant, f"{'undo' if effect.is_undo else 'effect'}.{event}", None, **facts)


def _draft(run: Run, effect: Effect, **details: Any) -> Review:
    kind: reviews.Kind = "undo_failed" if effect.is_undo else "outcome_unknown"
    review = reviews.draft(run, effect.key, kind, effect.queue, effect.arguments, effect.generation, **details)
    review.node, review.tool = review.node.removeprefix(f"{UNDO}:"), effect.tool
    return review


def settle(tx: Tx, run: Run, effect: Effect, result: Json) -> None:
    """Records what the tool answered. A late answer also settles the review that its silence opened."""
    with writing(tx, run) as journal:
        change(tx, effect, result=result)
        note(tx, run, effect, "ended", result["status"])
        review = reviews.find(tx, _draft(run, effect).id)
        if review and review.status == "open":
            word = "done" if result["status"] == "success" else "failed"
            comment = "The tool answered after its time was up."
            reviews.conclude(journal, review, reviews.automatic(word, comment, result.get("data")))


def question(journal: Journal, effect: Effect, reason: str, returns: Json | None = None) -> Review:
    return reviews.ensure(journal, _draft(journal.run, effect, reason=reason, schema=returns))


def is_questioned(tx: Tx, run: Run, effect: Effect) -> bool:
    return reviews.find(tx, _draft(run, effect).id) is not None


def outcome(tx: Tx, waiter: Run, key: str, effect: Effect, reason: str, returns: Json | None) -> Json | Review:
    """The effect's result, as the tool or a person gave it. Else its review: open, with the step `key` of `waiter`
    parked on it, or closed with the word to run again."""
    with writing(tx, runs.get(tx, effect.run_id)) as journal:
        current = find(tx, effect.run_id, effect.key, effect.generation) or effect
        if current.result:
            return current.result
        review = question(journal, current, reason, returns)
    if review.status in ("done", "failed"):
        comment = review.verdict["comment"] or "A person checked, and found that the call had no effect."
        result = success(review.verdict["result"]) if review.status == "done" else failure("tool_failed", comment)
        change(tx, effect, result=result)
        return result
    if review.status == "open":
        with writing(tx, waiter) as journal:
            waits.park(journal, key, "review", review.id)
    return review


def next_to_undo(tx: Tx, run: Run) -> Effect | None:
    """The newest effect of the run, or of its sub-flows, that happened or may have, and has yet to be undone."""
    ledger = [effect for member in runs.family(tx, run) for effect in of_run(tx, member.id)]
    due = [e for e in ledger if e.undo == "due" and not e.spent and (e.result or success(None))["status"] == "success"]
    return max(due, key=lambda effect: effect.created_at, default=None)
