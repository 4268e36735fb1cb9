"""Replies about a tenant's conversations and figures."""

from typing import Annotated, Literal

from perdure.spec.data.replies import Closed, Doc, Number, Status
from perdure.spec.data.steps import WorkerKind


class ListedConversation(Closed):
    id: str
    user: str | None
    status: Status | Literal["idle", "paused", "taken_over"]
    turns: int
    last_message: str
    active_at: Number


class Interval(Closed):
    at: Number
    runs: int
    failed: int
    tokens: int
    mean_ms: Annotated[int | None, Doc("Leaving out runs that waited for over two minutes.")]
    open: int


class RoleView(Closed):
    name: str
    description: str
    permission_level: int
    tools: list[str]


class Queue(Closed):
    queue: str
    reviews: int
    oldest: Number


class Stats(Closed):
    series: list[Interval]
    backlog: int
    queues: list[Queue]
    roles: list[RoleView]
    workers: Annotated[dict[WorkerKind, int | None], Doc("How many are polling. Null if Temporal does not say.")]
