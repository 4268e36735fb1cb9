"""Counting tokens. Every model call counts, whether or not its answer was used."""

from collections.abc import Sequence

from perdure.engine import budgets
from perdure.spec.data.replies import Usage
from perdure.spec.limits import Limits
from perdure.store import tables
from perdure.store.transaction import Tx
from perdure.store.work import runs, steps, threads
from perdure.store.work.runs import Run

# What the store's column holds. Steps of the first format may claim more.
MAX_TOKENS = 2**63 - 1


def added(usages: Sequence[Usage]) -> Usage:
    return {
        "input_tokens": sum(usage["input_tokens"] for usage in usages),
        "output_tokens": sum(usage["output_tokens"] for usage in usages),
        "estimated": any(usage["estimated"] for usage in usages),
    }


def tokens_in(usage: Usage) -> int:
    return min(int(usage["input_tokens"] + usage["output_tokens"]), MAX_TOKENS)


def total(tx: Tx, run_id: str) -> Usage:
    return added(steps.usages(tx, run_id))


def charge(tx: Tx, run: Run, usage: Usage, limits: Limits) -> None:
    """Counts the tokens against the budgets of the run's tenant and user."""
    budgets.add(tx, budgets.of(limits, run.tenant, run.owner, "tokens"), tokens_in(usage))


def add_extra(tx: Tx, run: Run, usages: Sequence[Usage]) -> None:
    """Adds calls that no recorded step holds to the run's total, also after it has ended."""
    threads.lock(tx, run.thread_id)
    run = runs.get(tx, run.id)
    tx.update(tables.runs, run.id, extra_usage=added([*filter(None, [run.result.extra_usage]), *usages]))
    for member in runs.lineage(tx, run):
        usage = total(tx, member.id)
        tx.update(tables.runs, member.id, usage=usage, tokens=tokens_in(usage))


def count_extra(tx: Tx, run: Run, usages: Sequence[Usage], limits: Limits) -> None:
    add_extra(tx, run, usages)
    charge(tx, run, added(usages), limits)
