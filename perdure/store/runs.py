"""Runs: one pass through a flow. A conversation's runs are its turns."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, func, or_, select

from perdure.spec.errors import NotFound
from perdure.spec.identity import Identity
from perdure.spec.replies import EffectReport
from perdure.spec.scalars import TOP_LEVEL
from perdure.spec.values import Json
from perdure.store.paging import page
from perdure.store.tables import runs
from perdure.store.threads import Thread
from perdure.store.transaction import AnyRow, Condition, Tx, ownership

NO_USAGE = {"input_tokens": 0, "output_tokens": 0, "estimated": False}


class Run(Struct, kw_only=True):
    id: str
    thread_id: str
    number: int = 0
    # The conversation that it is a turn of, and the one that it came from, at whatever remove.
    conversation: str | None
    origin: str | None
    # The thread of `origin`. A deleted conversation's name may be taken again, and this never is.
    origin_id: str | None = None
    # A sub-flow is pass number `position` of its parent's step `parent_key`.
    root_id: str
    parent_id: str | None = None
    parent_key: str | None = None
    position: int = 0
    flow: str
    version: str
    locale: str
    attributes: Json
    # The caller's, which caps every role's.
    level: int = TOP_LEVEL
    # An end user's token began it, and not a key.
    by_end_user: bool = False
    traceparent: str | None = None
    # It comes from a backup, and so may have done more than the ledger shows.
    restored: bool = False
    input: Any  # for a turn, the content of its message
    metadata: Json
    status: str = "queued"
    # The first run id of the workflow that took it up.
    execution: str | None = None
    cancelled_at: float | None = None
    # It failed or was cancelled, and its work is being undone.
    unwinding: bool = False
    paused: bool = False
    retries: int = 0
    # An ended sub-flow of a retried run. It runs again when its parent reaches it.
    redo: bool = False
    # The steps that wait, while no other is running.
    parked: list[str] | None = None
    # What this turn's message meant to an open `ask`, or that it was `held` for a person.
    form: Json | None = None
    # Its conversation's notes as they were when it began.
    notes: Json | None = None
    # For each `node/role`, the steps of its approved plan.
    plans: Json | None = None
    # How many messages between roles led to it.
    hops: int = 0
    # The reply's text as streamed so far.
    shown: str | None = None
    reply: Json | None = None
    output: Any = None
    error: Json | None = None
    usage: Json | None = None
    # Of model calls that no recorded step holds, such as a stopped answer or a summary. `usage` includes it.
    extra_usage: Json | None = None
    tokens: int = 0
    # Once it has failed or been cancelled: what became of each call that changed something.
    effects: list[EffectReport] | None = None
    ended_at: float | None = None
    tenant: str
    owner: str | None
    created_at: float

    @staticmethod
    def new(
        id: str, thread: Thread, flow: str, version: str, locale: str, attributes: Json, input: Any, metadata: Json
    ) -> "Run":
        place: Json = {"thread_id": thread.id, "conversation": thread.name if thread.kind == "conversation" else None}
        place |= {"origin": place["conversation"], "origin_id": place["conversation"] and thread.id, "root_id": id}
        work: Json = {"flow": flow, "version": version, "input": input, "metadata": metadata}
        return Run(id=id, locale=locale, attributes=attributes, **place, **work, **ownership(thread))

    @property
    def identity(self) -> Identity:
        return Identity(self.tenant, self.owner, self.locale, self.attributes, (self.notes or {}).get("message"))

    @property
    def halted(self) -> bool:
        return self.ended_at is not None or self.cancelled_at is not None or self.unwinding

    @property
    def flow_speaks_text(self) -> bool:
        """Its output is only its reply, as that of a role alone is."""
        return bool(self.reply and isinstance(self.output, dict) and self.output.keys() >= {"content", "citations"})

    def first_ran(self, key: str) -> str:
        """The run in which a step was first taken, which for one from before a question is an earlier turn.

        Ids are derived from this, so that a retry finds what the step did then, and does not do it again.
        """
        return str((self.form or {}).get("carried", {}).get(key.partition("/")[0], self.id))

    def as_turn(self) -> Json:
        """As events hold it. `projection.turn` makes it fit for a reader."""
        return {
            "id": self.id,
            "conversation_id": self.conversation,
            "status": self.status,
            "version": self.version,
            "reply": self.reply,
            "error": self.error,
            "effects": self.effects or [],
            "usage": self.usage or NO_USAGE,
            "metadata": self.metadata,
        }


COLUMNS = [runs.c[name] for name in Run.__struct_fields__]
_ALL = select(*COLUMNS)
_IN_THREAD = runs.c.thread_id == bindparam("thread")
_BY_ID = _ALL.where(runs.c.id == bindparam("id"))
_OPEN = _ALL.where(_IN_THREAD, runs.c.ended_at.is_(None)).order_by(runs.c.number).limit(1)
_LAST = _ALL.where(_IN_THREAD).order_by(runs.c.number.desc()).limit(1)
_CHILDREN = _ALL.where(runs.c.parent_id == bindparam("parent")).order_by(runs.c.parent_key, runs.c.position)
_COUNTS = select(
    select(func.coalesce(func.max(runs.c.number), 0)).where(_IN_THREAD).scalar_subquery(),
    select(func.count()).where(_IN_THREAD, runs.c.ended_at.is_(None)).scalar_subquery(),
)


def from_row(row: AnyRow) -> Run:
    return Run(**dict(zip(Run.__struct_fields__, row, strict=False)))


def find(tx: Tx, run_id: str) -> Run | None:
    row = tx.row(_BY_ID, id=run_id)
    return from_row(row) if row else None


def get(tx: Tx, run_id: str) -> Run:
    if (run := find(tx, run_id)) is None:
        raise NotFound("run", run_id)  # It was erased a moment ago.
    return run


def first_open(tx: Tx, thread_id: str) -> Run | None:
    """The run that is under way, or else the next in line."""
    row = tx.row(_OPEN, thread=thread_id)
    return from_row(row) if row else None


def still_open(tx: Tx, thread_id: str) -> list[Run]:
    return [from_row(row) for row in tx.rows(_OPEN.limit(None), thread=thread_id)]


def last(tx: Tx, thread_id: str) -> Run:
    if (row := tx.row(_LAST, thread=thread_id)) is None:
        raise NotFound("turn of", "this conversation")
    return from_row(row)


def counts(tx: Tx, thread_id: str) -> tuple[int, int]:
    """How many runs the thread has, and how many of them are open."""
    ((total, still_open),) = tx.rows(_COUNTS, thread=thread_id)
    return total, still_open


def current_at(tx: Tx, thread_id: str, moment: float) -> Run:
    """The run that was under way or next in line at that moment; with none, the last that had ended."""
    begun = _ALL.where(_IN_THREAD, runs.c.created_at <= moment)
    then_open = begun.where(or_(runs.c.ended_at.is_(None), runs.c.ended_at > moment))
    for query in (then_open.order_by(runs.c.number), begun.order_by(runs.c.number.desc())):
        if row := tx.row(query.limit(1), thread=thread_id):
            return from_row(row)
    return last(tx, thread_id)


def children(tx: Tx, run_id: str) -> list[Run]:
    return [from_row(row) for row in tx.rows(_CHILDREN, parent=run_id)]


def family(tx: Tx, run: Run) -> list[Run]:
    """The run and, at every depth, its sub-flows."""
    return [run, *(member for child in children(tx, run.id) for member in family(tx, child))]


def lineage(tx: Tx, run: Run) -> list[Run]:
    """The run, and each that it is a sub-flow of, innermost first."""
    return [run, *(lineage(tx, get(tx, run.parent_id)) if run.parent_id else ())]


def of_thread(tx: Tx, thread_id: str) -> list[Run]:
    return [from_row(row) for row in tx.rows(_ALL.where(_IN_THREAD).order_by(runs.c.number), thread=thread_id)]


def newest_of_thread(tx: Tx, thread_id: str, before: int, limit: int) -> list[Run]:
    query = _LAST.where(runs.c.number < (before or 2**31 - 1)).limit(limit)
    return [from_row(row) for row in tx.rows(query, thread=thread_id)]


def newest(
    tx: Tx, tenant: str, filters: dict[str, str | None], cursor: str | None, limit: int, *within: Condition
) -> tuple[Sequence[Run], str | None]:
    """Of every kind: turns, runs and sub-flows."""
    wanted = [runs.c[name] == value for name, value in filters.items() if value is not None]
    rows, after = page(
        tx, _ALL.where(runs.c.tenant == tenant, *wanted, *within), runs, cursor, limit, newest_first=True
    )
    return [from_row(row) for row in rows], after


def listing(
    tx: Tx, tenant: str, filters: dict[str, str | None], cursor: str | None, limit: int, *within: Condition
) -> tuple[Sequence[Run], str | None]:
    """Runs that were started on their own, newest first."""
    wanted = [runs.c[name] == value for name, value in filters.items() if value is not None]
    query = _ALL.where(runs.c.tenant == tenant, runs.c.conversation.is_(None), runs.c.parent_id.is_(None), *wanted)
    rows, after = page(tx, query.where(*within), runs, cursor, limit, newest_first=True)
    return [from_row(row) for row in rows], after
