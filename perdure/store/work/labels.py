"""Finding runs by their metadata."""

from collections.abc import Sequence
from decimal import Decimal

from sqlalchemy import select

from perdure.spec.values import dumps
from perdure.store.tables import labels, runs
from perdure.store.transaction import Condition, Tx, ownership
from perdure.store.work.runs import Run

# Postgres indexes at most some 2,700 bytes.
MAX_CHARACTERS = 500


def add(tx: Tx, run: Run) -> None:
    """Lists, objects and nulls get no label."""
    values = {key: value for key, value in run.metadata.items() if isinstance(value, str | int | float | Decimal)}
    texts = {f"{key}:{value if isinstance(value, str) else dumps(value)}" for key, value in values.items()}
    tx.insert(labels, *({"run_id": run.id, "label": text} | ownership(run) for text in texts if is_usable(text)))


def is_usable(text: str) -> bool:
    return ":" in text and len(text) <= MAX_CHARACTERS and text.isprintable()


def conditions(tenant: str, wanted: Sequence[str]) -> list[Condition]:
    """For the runs that have all of these."""
    of_tenant = select(labels.c.run_id).where(labels.c.tenant == tenant)
    return [runs.c.id.in_(of_tenant.where(labels.c.label == text)) for text in wanted]
