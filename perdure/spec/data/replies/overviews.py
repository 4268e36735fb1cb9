"""Replies about a tenant's conversations and figures."""

from typing import Annotated, Literal

from perdure.spec.data.replies import Closed, Doc, Number, Status, Usage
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
    usage: Usage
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
    usage: Annotated[Usage, Doc("Of the turns and runs that ended within the window.")]
    backlog: int
    queues: list[Queue]
    roles: list[RoleView]
    workers: Annotated[dict[WorkerKind, int | None], Doc("How many are polling. Null if Temporal does not say.")]
