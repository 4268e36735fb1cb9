"""Queries for what the reviews of some queues need."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Text, exists, or_, select, type_coerce

from perdure.spec.data.steps import node_of
from perdure.store import tables as t
from perdure.store.storage.files import File
from perdure.store.transaction import Condition, Tx
from perdure.store.work.threads import Thread

Listed = Literal["threads", "runs", "agent_messages", "corrections"]
_review = t.reviews.c
_reviewed = t.runs.alias("reviewed").c
_OF_ITS_RUN = _reviewed.id == _review.run_id
_IS_OPEN = _review.status == "open"
# So that whoever decided can see what came of it.
GRACE_SECONDS = 3600


def _is_current() -> Condition:
    return or_(_IS_OPEN, _review.closed_at > time.time() - GRACE_SECONDS)


@dataclass
class Needs:
    tenant: str
    queues: list[str]
    # Whose taken-over conversations count too.
    person: str

    def _reviews(self, column: Any, *wanted: Condition) -> Any:
        return select(column).where(_review.tenant == self.tenant, _review.queue.in_(self.queues), *wanted)

    def _threads(self, thread_id: Any) -> Condition:
        held = t.threads.alias("held").c
        return or_(
            thread_id.in_(self._reviews(_reviewed.origin_id, _OF_ITS_RUN, _is_current())),
            exists().where(held.id == thread_id, held.held_by == self.person),
        )

    def _runs(self, run: Any) -> Condition:
        reviewed = exists(self._reviews(_review.id, _review.root_id == run.root_id).correlate_except(t.reviews))
        return or_(reviewed, self._threads(run.origin_id))

    def _is_run(self, run_id: Any) -> Condition:
        run = t.runs.alias().c
        return exists().where(run.id == run_id, self._runs(run))

    def condition(self, listed: Listed) -> Condition:
        match listed:
            case "threads":
                return self._threads(t.threads.c.id)
            case "runs":
                return self._runs(t.runs.c)
            case "agent_messages":
                return or_(self._is_run(t.agent_messages.c.run_id), self._is_run(t.agent_messages.c.id))
            case "corrections":
                return or_(self._is_run(t.corrections.c.run_id), self._is_run(t.corrections.c.proposal))

    def has_thread(self, tx: Tx, thread_id: str) -> bool:
        return _any(tx, select(t.threads.c.id).where(t.threads.c.id == thread_id, self.condition("threads")))

    def has_run(self, tx: Tx, run_id: str) -> bool:
        return _any(tx, select(t.runs.c.id).where(t.runs.c.id == run_id, self.condition("runs")))

    def has_user(self, tx: Tx, user: str) -> bool:
        thread = t.threads.c
        held = select(thread.id).where(
            thread.tenant == self.tenant, thread.owner == user, thread.held_by == self.person
        )
        return _any(tx, self._reviews(_review.id, _is_current(), _review.owner == user)) or _any(tx, held)

    def has_file(self, tx: Tx, file: File) -> bool:
        """One that a review names, or that came with a run within reach."""

        def names_it(column: Any) -> Condition:
            return type_coerce(column, Text).contains(f'"{file.id}"')

        # A user who only types the id of another's file shows it to no one.
        in_review = self._reviews(_review.id, names_it(_review["values"]), *_owned_like(_review, file))
        thread = t.threads.c
        run = t.runs.c
        in_input = select(run.id).where(
            thread.tenant == self.tenant,
            *_owned_like(thread, file),
            run.thread_id == thread.id,
            names_it(run.input),
            self._runs(run),
        )
        return _any(tx, in_review) or _any(tx, in_input)


def _owned_like(row: Any, file: File) -> list[Condition]:
    return [] if file.owner is None else [row.owner == file.owner]


def _any(tx: Tx, query: Any) -> bool:
    return tx.row(query.limit(1)) is not None


def open_queues(tx: Tx, thread: Thread) -> set[str]:
    """Those in which the thread's runs and their sub-flows wait."""
    family = select(t.threads.c.id).where(t.threads.c.family == thread.family)
    query = select(_review.queue).where(_OF_ITS_RUN, _IS_OPEN, _reviewed.thread_id.in_(family))
    return {row.queue for row in tx.rows(query)}


def nodes_asking_elsewhere(tx: Tx, run_id: str, queues: list[str]) -> dict[str, set[str]]:
    """For each run in this one's tree, the nodes that asked any other queue for a review, or whose sub-flows did."""
    run = t.runs.c
    of_the_tree = select(run.root_id).where(run.id == run_id).scalar_subquery()
    query = select(_review.run_id, _review.node).where(_review.root_id == of_the_tree, _review.queue.not_in(queues))
    found: dict[str, set[str]] = {}
    for asker, node in tx.rows(query):
        while asker:
            found.setdefault(asker, set()).add(node)
            asker, key = tx.rows(select(run.parent_id, run.parent_key).where(run.id == asker))[0]
            node = node_of(str(key))
    return found
