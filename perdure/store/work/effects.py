"""The rows of the ledger of effects. `engine.effects.ledger` holds the rules by which they change."""

from typing import Any, Literal

from msgspec import Struct, structs
from sqlalchemy import bindparam, select

from perdure.spec.data.results import ToolResult
from perdure.spec.data.steps import UNDO
from perdure.spec.values import Json
from perdure.store.tables import effects
from perdure.store.transaction import Tx, ownership
from perdure.store.work.runs import Run

State = Literal[
    "started",  # The call was made, and may still be under way.
    "unanswered",  # The call is over, and did not say what it had done.
    "doubted",  # It may have been made after the backup that this store was restored from.
    "succeeded",
    "refused",  # The tool turned these arguments down.
    "failed",  # It had no effect, for any other reason.
    "undone",
    "kept",  # It succeeded, and its undo did not.
    "spent",  # It left nothing behind, and the next generation may run.
]
UNKNOWN: tuple[State, ...] = ("started", "unanswered", "doubted")


class Effect(Struct, kw_only=True):
    """One call of a tool that changes something."""

    run_id: str
    key: str
    # Counts the calls that were made for this one step.
    generation: int
    tool: str
    arguments: Json
    # Where a question about it goes.
    queue: str
    # Until then, the other system may still be acting on it.
    deadline: float
    created_at: float
    state: State = "started"
    undoable: bool = False
    # Its tool is idempotent.
    repeatable: bool = False
    # Its tool changes things by calling other tools, whose own rows say what became of that.
    wraps: bool = False
    worker: str | None = None
    result: ToolResult | None = None

    @property
    def is_undo(self) -> bool:
        return self.key.startswith(f"{UNDO}:")


_OF_RUN = select(*(effects.c[name] for name in Effect.__struct_fields__)).where(effects.c.run_id == bindparam("run"))
_OF_STEP = _OF_RUN.where(effects.c.key == bindparam("step")).order_by(effects.c.generation)
_IN_ORDER = _OF_RUN.order_by(effects.c.created_at)
_CHANGE = effects.update().where(
    effects.c.run_id == bindparam("run"),
    effects.c.key == bindparam("step"),
    effects.c.generation == bindparam("attempt"),
)


def of_step(tx: Tx, run_id: str, key: str) -> list[Effect]:
    """Each generation, oldest first."""
    return [Effect(**row._mapping) for row in tx.rows(_OF_STEP, run=run_id, step=key)]


def of_run(tx: Tx, run_id: str) -> list[Effect]:
    return [Effect(**row._mapping) for row in tx.rows(_IN_ORDER, run=run_id)]


def reloaded(tx: Tx, effect: Effect) -> Effect:
    stored = of_step(tx, effect.run_id, effect.key)
    return next((other for other in stored if other.generation == effect.generation), effect)


def insert_new(tx: Tx, run: Run, effect: Effect) -> bool:
    return tx.insert_new(effects, ownership(run) | structs.asdict(effect))


def change(tx: Tx, /, effect: Effect, **fields: Any) -> None:
    tx.run(_CHANGE, run=effect.run_id, step=effect.key, attempt=effect.generation, **fields)


def note_wrapping(tx: Tx, run_id: str, key: str) -> None:
    """One that has an undo must have changes of its own."""
    row = effects.c
    tx.run(effects.update().where(row.run_id == run_id, row.key == key, ~row.undoable).values(wraps=True))


def move(tx: Tx, source_id: str, target_id: str) -> None:
    tx.run(effects.update().where(effects.c.run_id == source_id).values(run_id=target_id))
