"""What many runs used and cost, added up by the database."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, case, func, select

from perdure.spec.data.replies import Usage
from perdure.spec.data.usage import from_billionths
from perdure.store.tables import runs
from perdure.store.transaction import Tx

_run = runs.c
# To be selected over runs that have no parent, since a run's usage includes that of its sub-flows.
TOTALS = (
    *map(func.sum, (_run.tokens, _run.output_tokens, _run.cached_tokens, _run.reasoning_tokens, _run.cost)),
    func.count(case((_run.estimated, 1))),
    func.count(case((_run.cost.is_(None) & (_run.tokens > 0), 1))),
)
_OF_THREAD = select(*TOTALS).where(_run.thread_id == bindparam("thread"))


def from_totals(values: Sequence[Any]) -> Usage:
    *counts, cost, estimated, unpriced = values
    tokens, output, cached, reasoning = (int(count or 0) for count in counts)
    return {
        "input_tokens": tokens - output,
        "output_tokens": output,
        "cached_tokens": cached,
        "reasoning_tokens": reasoning,
        "cost": None if cost is None else from_billionths(int(cost)),
        "estimated": bool(estimated or (unpriced and cost is not None)),
    }


def of_thread(tx: Tx, thread_id: str) -> Usage:
    return from_totals(tuple(tx.rows(_OF_THREAD, thread=thread_id)[0]))
