"""Flows: nodes, and the edges between them."""

from collections import defaultdict
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Literal

from pydantic import Field, field_validator

from perdure.spec.abilities import TypePattern
from perdure.spec.nodes import ActingNode, Node, ReplyNode, RoleNode, SchemaRef
from perdure.spec.scalars import Spec
from perdure.spec.values import Json

INPUT = "input"


class Edge(Spec):
    """A link from one node to another. It fires when the first ends with this `outcome` and `when` holds."""

    source: str = Field(alias="from")
    """The node that it leaves, or `input` for the start of the flow."""
    target: str = Field(alias="to")
    """The node that it leads to."""
    when: str | None = None
    """A Jinja condition, such as `rules.amount > 100`. The edge fires only if it is true."""
    outcome: Literal["ok", "error", "rejected"] = "ok"
    """How the node must end: `ok` if it succeeds, `error` if it fails, or `rejected` if a review is rejected or
    expires, or the user drops an `ask`.
    """
    contract: dict[str, Json] = {}
    """Fields that the node's output must have when this edge fires, each with a JSON Schema. If one is missing or does
    not fit, the node fails with `contract_violation`.
    """

    @field_validator("when", mode="before", json_schema_input_type=str | bool | None)
    @classmethod
    def _yaml_boolean(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value


class Flow(Spec):
    """A graph of steps, called nodes, with no cycle. Nodes that do not depend on each other run side by side."""

    description: str = ""
    """What the flow is for. MCP and A2A clients are told this."""
    input: SchemaRef | None = None
    """What it must be given: the name of a Pydantic model in tools.py, or a JSON Schema."""
    as_: str | None = Field(None, alias="as")
    """The role whose permission level and knowledge scope its nodes have. If it is not set, they have level 0."""
    public: bool = False
    """Whether a caller without an admin key may start it."""
    subscribes: list[TypePattern] = []
    """The types of published message that start the flow, such as `refund.*`, where `*` stands for any text."""
    nodes: dict[str, Node] = Field(min_length=1, max_length=1000)
    """Its steps, by name. In the templates of later nodes, a node's name stands for its output."""
    edges: list[Edge] = Field(max_length=10_000)
    """The links that say which node follows which."""
    output: Any = None
    """The flow's result: any value, with templates in it that see the input and the nodes' outputs."""
    finally_: str | None = Field(None, alias="finally")
    """A flow to start when this one has ended, however it did. Its input has this run's `run_id`, `flow`, `status`,
    `input`, `output` and `error`.
    """

    @cached_property
    def outgoing(self) -> dict[str, list[tuple[int, Edge]]]:
        found = defaultdict(list)
        for number, edge in enumerate(self.edges):
            found[edge.source].append((number, edge))
        return {name: found[name] for name in (INPUT, *self.nodes)}

    @cached_property
    def incoming(self) -> dict[str, list[tuple[int, Edge]]]:
        found = defaultdict(list)
        for number, edge in enumerate(self.edges):
            found[edge.target].append((number, edge))
        return {name: found[name] for name in self.nodes}

    @cached_property
    def ancestors(self) -> dict[str, set[str]]:
        """Each node's ancestors, with the nodes in topological order. Raises `CycleError`."""
        parents = {name: [e.source for _, e in edges if e.source != INPUT] for name, edges in self.incoming.items()}
        found: dict[str, set[str]] = {}
        for name in TopologicalSorter(parents).static_order():
            found[name] = set(parents[name]).union(*(found[parent] for parent in parents[name]))
        return found

    def reachable(self, starts: list[str]) -> set[str]:
        seen = set(starts)
        frontier = list(seen)
        while frontier:
            fresh = {edge.target for _, edge in self.outgoing[frontier.pop()]} - seen
            seen |= fresh
            frontier += fresh
        return seen

    def plain_targets(self, name: str) -> list[str]:
        return [edge.target for _, edge in self.outgoing[name] if edge.outcome == "ok"]

    def speaks(self, name: str) -> bool:
        node = self.nodes[name]
        return isinstance(node, ReplyNode) or (isinstance(node, RoleNode) and not node.repeats)

    def role_of(self, node: ActingNode) -> str | None:
        return node.as_ or self.as_
