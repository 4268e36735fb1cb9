"""The ledger of `once` tools. A row is committed before the tool is called, so no attempt can call it again."""

import time
from collections.abc import Sequence

from msgspec import Struct, structs
from sqlalchemy import bindparam, select

from perdure.spec.values import Json
from perdure.store import reviews
from perdure.store.journal import Journal, writing
from perdure.store.reviews import Review
from perdure.store.runs import Run
from perdure.store.tables import effects
from perdure.store.transaction import Tx, ownership


class Effect(Struct):
    key: str
    # Raised only when a person asks for the tool to run again.
    generation: int
    tool: str
    arguments: Json
    queue: str
    deadline: float
    # Null while the outcome is unknown.
    result: Json | None = None


_OF_RUN = select(*(effects.c[name] for name in Effect.__struct_fields__)).where(effects.c.run_id == bindparam("run"))
_THE_ONE = (effects.c.key == bindparam("step"), effects.c.generation == bindparam("attempt"))
_ONE = _OF_RUN.where(*_THE_ONE)
_SETTLE = effects.update().where(effects.c.run_id == bindparam("run"), *_THE_ONE)


def find(tx: Tx, run: Run, key: str, generation: int) -> Effect | None:
    row = tx.row(_ONE, run=run.id, step=key, attempt=generation)
    return Effect(*row) if row else None


def of_run(tx: Tx, run: Run) -> Sequence[Effect]:
    return [Effect(*row) for row in tx.rows(_OF_RUN.order_by(effects.c.generation), run=run.id)]


def claim(tx: Tx, run: Run, effect: Effect) -> bool:
    """True for exactly one caller, who may then call the tool."""
    with writing(tx, run):
        return not run.halted and tx.insert_new(effects, {"run_id": run.id, **structs.asdict(effect), **ownership(run)})


def settle(tx: Tx, run: Run, effect: Effect, result: Json) -> None:
    """Records what the tool answered. A late answer also settles the review that its silence opened."""
    with writing(tx, run) as journal:
        tx.run(_SETTLE, run=run.id, step=effect.key, attempt=effect.generation, result=result)
        review = reviews.find(tx, reviews.review_id(run, effect.key, "outcome_unknown", effect.generation))
        if review and review.status == "open":
            word = "done" if result["status"] == "success" else "failed"
            comment = "The tool answered after its time was up."
            decision: Json = {
                "decision": word,
                "by": None,
                "edits": {},
                "result": result.get("data"),
                "comment": comment,
            }
            review.decisions.append({**decision, "at": time.time()})
            reviews.conclude(journal, review, decision)


def question(journal: Journal, effect: Effect, reason: str, returns: Json | None = None) -> Review:
    details = {"tool": effect.tool, "reason": reason, "schema": returns}
    run = journal.run
    review = reviews.draft(
        run, effect.key, "outcome_unknown", effect.queue, effect.arguments, effect.generation, **details
    )
    return reviews.ensure(journal, review)


def outcome(tx: Tx, run: Run, effect: Effect, reason: str, returns: Json) -> Json | Review:
    """The tool's result if it has one by now, or else the review that asks a person what happened."""
    with writing(tx, run) as journal:
        current = find(tx, run, effect.key, effect.generation) or effect
        return current.result or question(journal, current, reason, returns)
