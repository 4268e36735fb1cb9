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
    source: str = Field(alias="from")
    target: str = Field(alias="to")
    when: str | None = None
    outcome: Literal["ok", "error", "rejected"] = "ok"
    contract: dict[str, Json] = {}

    @field_validator("when", mode="before", json_schema_input_type=str | bool | None)
    @classmethod
    def _yaml_boolean(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value


class Flow(Spec):
    description: str = ""
    input: SchemaRef | None = None
    as_: str | None = Field(None, alias="as")
    public: bool = False
    subscribes: list[TypePattern] = []
    nodes: dict[str, Node] = Field(min_length=1, max_length=1000)
    edges: list[Edge] = Field(max_length=10_000)
    output: Any = None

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
