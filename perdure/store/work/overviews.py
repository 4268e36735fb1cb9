"""Queries across a tenant's conversations and runs: finding them, and adding them up."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Integer, Text, case, cast, exists, func, or_, select, type_coerce

from perdure.spec.data.replies.overviews import Interval
from perdure.spec.data.usage import NO_USAGE
from perdure.spec.values import dumps
from perdure.store import tables as t
from perdure.store.paging import page
from perdure.store.transaction import AnyRow, Condition, Tx
from perdure.store.work import spending

Standing = Literal["running", "waiting", "failed", "paused", "taken_over"]

# A turn that took longer was waiting for someone, and says nothing of speed.
WAITED_SECONDS = 120
_thread = t.threads.c
_run = t.runs.c


def _of_last_turn(column: Any) -> Any:
    return select(column).where(_run.thread_id == _thread.id).order_by(_run.number.desc()).limit(1).scalar_subquery()


def _having_a_run(tenant: str, *wanted: Any) -> Any:
    other = t.runs.alias().c
    return _thread.id.in_(select(other.thread_id).where(other.tenant == tenant, *(test(other) for test in wanted)))


def conversations(
    tx: Tx,
    tenant: str,
    owner: str | None,
    text: str | None,
    standing: Standing | None,
    cursor: str | None,
    limit: int,
    *within: Condition,
) -> tuple[Sequence[AnyRow], str | None]:
    """The most recently active first. `text` is sought in ids, users, and what users wrote."""
    wanted = [_thread.tenant == tenant, _thread.kind == "conversation", *([_thread.owner == owner] if owner else [])]
    if text:
        stored = dumps(text)[1:-1]
        written = _having_a_run(tenant, lambda run: type_coerce(run.input, Text).icontains(stored, autoescape=True))
        wanted.append(or_(*(c.icontains(text, autoescape=True) for c in (_thread.name, _thread.owner)), written))
    if standing in ("paused", "taken_over"):
        wanted.append(_thread.paused if standing == "paused" else _thread.held_by.is_not(None))
    elif standing:
        wanted.append(_having_a_run(tenant, lambda run: run.status == standing))
    still_open = select(_run.status).where(_run.thread_id == _thread.id, _run.ended_at.is_(None))
    still_open = still_open.order_by(_run.aside, _run.number)
    last = {name: _of_last_turn(_run[name]).label(f"last_{name}") for name in ("number", "input", "status")}
    query = select(t.threads, *last.values(), still_open.limit(1).scalar_subquery().label("open_status"))
    return page(tx, query.where(*wanted, *within), t.threads, cursor, limit, newest_first=True, by="active_at")


def activity(tx: Tx, tenant: str, start: float, width: float, count: int) -> list[Interval]:
    """For each interval from `start`, the turns and runs that ended in it, and how many were open at its end."""

    def interval(moment: Any) -> Any:
        offset = (moment - start) / width
        return cast(offset if tx.dialect == "sqlite" else func.floor(offset), Integer).label("slot")

    took = _run.ended_at - _run.created_at
    own = (_run.tenant == tenant, _run.parent_id.is_(None))
    failures = func.count(case((_run.status == "failed", 1)))
    mean = func.avg(case((took < WAITED_SECONDS, took)))
    # Put as a CASE, the test for no parent cannot lead SQLite to the index of parents.
    is_top = case((_run.parent_id.is_(None), 1), else_=0) == 1
    query = select(interval(_run.ended_at), mean, func.count(), failures, *spending.TOTALS)
    query = query.where(_run.tenant == tenant, is_top, _run.ended_at >= start)
    ended = {row[0]: row for row in tx.rows(query.group_by("slot"))}
    statuses = _run.status.in_(("queued", "running", "waiting", "completed", "failed", "cancelled"))  # For the index.
    query = select(interval(_run.created_at), func.count()).where(statuses, *own, _run.created_at >= start)
    begun = {row[0]: row[1] for row in tx.rows(query.group_by("slot"))}
    ((still_open,),) = tx.rows(select(func.count()).where(*own, _run.ended_at.is_(None)))
    found: list[Interval] = []
    for at in reversed(range(count)):
        _, seconds, ended_runs, failed, *totals = ended.get(at, (at, None, 0, 0))
        usage = spending.from_totals(totals) if totals else NO_USAGE
        mean_ms = None if seconds is None else round(seconds * 1000)
        found.append(
            {
                "at": start + at * width,
                "runs": ended_runs,
                "failed": failed,
                "tokens": usage["input_tokens"] + usage["output_tokens"],
                "usage": usage,
                "mean_ms": mean_ms,
                "open": still_open,
            }
        )
        still_open += ended_runs - begun.get(at, 0)
    return found[::-1]


_ahead = t.runs.alias().c


_BEHIND = exists().where(_ahead.thread_id == _run.thread_id, _ahead.ended_at.is_(None), _ahead.number < _run.number)


_HELD = exists().where(t.threads.c.id == _run.thread_id, t.threads.c.paused)


_BACKLOG = (
    select(
        _run.tenant,
        func.count().label("runs"),
        func.min(case((_run.status == "queued", _run.created_at))).label("oldest"),
    )
    .where(_run.status.in_(("queued", "running")), _run.parent_id.is_(None))
    .where(or_(_run.status == "running", ~_BEHIND & ~_HELD))
    .group_by(_run.tenant)
)


def backlog(tx: Tx) -> Sequence[AnyRow]:
    """For each tenant, its runs that want a worker, and when the oldest that has not begun came in."""
    return tx.rows(_BACKLOG)
