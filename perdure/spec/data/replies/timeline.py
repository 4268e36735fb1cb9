"""Replies about a run's timeline."""

from typing import Annotated, Any, Literal

from perdure.spec.data.replies import Closed, Doc, Number, Usage

NodeStatus = Literal["completed", "failed", "rejected", "waiting", "running", "skipped", "ahead"]


class NodeView(Closed):
    name: str
    label: str
    status: NodeStatus


class EdgeView(Closed):
    source: str
    target: str
    when: str | None
    outcome: str
    fired: bool


class TimelineStep(Closed):
    key: str
    node: str
    label: str
    note: str
    failed: bool
    because: Annotated[list[EdgeView], Doc("The edges that fired into its node.")]
    input: Any
    output: Any
    hidden: bool
    usage: Usage | None
    at: Number
    duration_ms: Number


class Timeline(Closed):
    input: Any
    nodes: list[NodeView]
    edges: list[EdgeView]
    steps: list[TimelineStep]
