"""Flows: nodes, and the edges between them."""

from collections import defaultdict
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from perdure.spec.abilities import TypePattern
from perdure.spec.scalars import Duration, Name, Retries, Spec
from perdure.spec.tools import Terms
from perdure.spec.values import Json
from perdure.spec.wording import Wording

INPUT = "input"
MAX_REPEATS = 1000
SchemaRef = str | Json


class BaseNode(Spec):
    kind: ClassVar[str]
    activity: ClassVar[str]

    join: Literal["any", "all"] = "any"
    timeout: Duration | None = None
    retries: Retries | None = None
    max_concurrent: int | None = Field(None, ge=1)

    @property
    def repeats(self) -> bool:
        return False

    def label(self, name: str) -> str:
        """What the step is called in the Temporal UI."""
        raise NotImplementedError

    def templates(self) -> Json:
        """The fields that are rendered before the node runs, by their YAML key."""
        raise NotImplementedError


class ClassifyNode(BaseNode):
    kind = activity = "classify"

    classify: str
    text: str = "{{ input.content }}"

    def label(self, name: str) -> str:
        return f"classify {self.classify}"

    def templates(self) -> Json:
        return {"text": self.text}


class ActingNode(BaseNode):
    """It works with a role's permissions: those of `as`, or else of its flow's."""

    as_: str | None = Field(None, alias="as")


class RetrieveNode(ActingNode):
    kind = activity = "retrieve"

    retrieve: str
    top_k: int = Field(3, ge=1, le=100)
    min_confidence: float | None = Field(None, ge=0, le=1)
    filter: Json = {}

    def label(self, name: str) -> str:
        return "search knowledge"

    def templates(self) -> Json:
        return {"retrieve": self.retrieve, "filter": self.filter}


class FedNode(BaseNode):
    with_: Json | str | None = Field(None, alias="with")

    def templates(self) -> Json:
        return {"with": self.with_}


class RememberNode(FedNode, ActingNode):
    kind = activity = "remember"

    remember: str

    def label(self, name: str) -> str:
        return f"remember {self.remember}"


class RecallNode(ActingNode):
    kind = activity = "recall"

    recall: str
    query: str = ""
    filter: Json = {}
    top_k: int | None = Field(None, ge=1, le=100)

    def label(self, name: str) -> str:
        return f"recall {self.recall}"

    def templates(self) -> Json:
        return {"query": self.query, "filter": self.filter}


class PublishNode(FedNode):
    kind = activity = "publish"

    publish: str

    def label(self, name: str) -> str:
        return f"publish {name if '{' in self.publish else self.publish}"

    def templates(self) -> Json:
        return {"publish": self.publish, **super().templates()}


class PipelineNode(FedNode):
    """Each role is given what the one before it gave."""

    kind, activity = "pipeline", "team"

    pipeline: list[str] = Field(min_length=1, max_length=50)

    @property
    def members(self) -> list[str]:
        return self.pipeline

    def label(self, name: str) -> str:
        return f"pipeline {name}"


class GroupNode(FedNode):
    """Each role sees all that has been said. They speak in order, or as the moderator says."""

    kind, activity = "group", "team"

    group: list[str] = Field(min_length=2, max_length=50)
    moderator: str | None = None
    until: str | None = None
    max_turns: int = Field(10, ge=1, le=200)

    @property
    def members(self) -> list[str]:
        return [*self.group, *filter(None, [self.moderator])]

    def label(self, name: str) -> str:
        return f"group {name}"


class AdoptNode(BaseNode):
    """Carries out the decision on a proposal. Only Perdure's own flows have it."""

    kind = activity = "adopt"

    approved: bool

    def label(self, name: str) -> str:
        return f"{name} the proposal"

    def templates(self) -> Json:
        return {}


class Loop(Spec):
    max: int = Field(ge=1, le=MAX_REPEATS)
    until: str | None = None


class RepeatableNode(FedNode):
    """With `for_each` or `loop`, each pass is a run of its own."""

    for_each: str | list[Any] | None = None
    concurrency: int = Field(4, ge=1, le=100)
    loop: Loop | None = None

    @property
    def repeats(self) -> bool:
        return self.for_each is not None or self.loop is not None

    def templates(self) -> Json:
        return {"for_each": self.for_each, **super().templates()}


class RoleNode(RepeatableNode):
    kind = "role"
    activity = "call_model"

    role: str

    def label(self, name: str) -> str:
        return f"model {self.role}"


class ToolNode(RepeatableNode, ActingNode):
    kind = "tool"
    activity = "call_tool"

    tool: str

    def label(self, name: str) -> str:
        return f"tool {self.tool}"


class FlowNode(RepeatableNode):
    kind = activity = "flow"

    flow: str

    def label(self, name: str) -> str:
        return f"flow {self.flow}"


class StartNode(FedNode):
    kind = activity = "start"

    start: str

    def label(self, name: str) -> str:
        return f"start {self.start}"


class ReviewNode(FedNode, Terms):
    kind = activity = "review"

    review: Name
    # Names, or names with a JSON Schema that the approved value must fit.
    editable: list[str] | dict[str, Json] = []

    def label(self, name: str) -> str:
        return f"review by {self.review}"


class OutsideEvent(Spec):
    event: Name
    schema_: SchemaRef | None = Field(None, alias="schema")
    due: Duration | None = None


class WaitNode(BaseNode):
    kind = activity = "wait"

    wait: Annotated[
        Annotated[Duration, Tag("duration")] | Annotated[OutsideEvent, Tag("outside")],
        Discriminator(lambda value: "outside" if isinstance(value, dict | OutsideEvent) else "duration"),
    ]

    def label(self, name: str) -> str:
        return f"wait for {self.wait.event}" if isinstance(self.wait, OutsideEvent) else f"wait {name}"

    def templates(self) -> Json:
        return {}


class AskNode(FedNode):
    """`with` gives values that are known already."""

    kind = activity = "ask"

    ask: SchemaRef
    questions: dict[str, Annotated[Wording, Field(min_length=1)]] = {}
    # Reads answers that the rules cannot, if it is configured. False means rules alone.
    model: str | Literal[False] = "default"
    due: Duration = 7 * 86400

    def label(self, name: str) -> str:
        return f"ask for {name}"


class ReplyNode(BaseNode):
    kind = activity = "reply"

    reply: Annotated[Wording, Field(min_length=1)]

    def label(self, name: str) -> str:
        return f"reply {name}"

    def templates(self) -> Json:
        return {"reply": self.reply}


NODE_KINDS: dict[str, type[BaseNode]] = {
    node.kind: node
    for node in (
        ClassifyNode,
        RetrieveNode,
        RoleNode,
        ToolNode,
        FlowNode,
        StartNode,
        ReviewNode,
        WaitNode,
        AskNode,
        ReplyNode,
        RememberNode,
        RecallNode,
        PublishNode,
        PipelineNode,
        GroupNode,
    )
}


def _kind_of(node: object) -> str | None:
    if isinstance(node, BaseNode):
        return node.kind
    kinds = [kind for kind in NODE_KINDS if isinstance(node, dict) and kind in node]
    return kinds[0] if len(kinds) == 1 else None


Node = Annotated[
    Annotated[ClassifyNode, Tag("classify")]
    | Annotated[RetrieveNode, Tag("retrieve")]
    | Annotated[RoleNode, Tag("role")]
    | Annotated[ToolNode, Tag("tool")]
    | Annotated[FlowNode, Tag("flow")]
    | Annotated[StartNode, Tag("start")]
    | Annotated[ReviewNode, Tag("review")]
    | Annotated[WaitNode, Tag("wait")]
    | Annotated[AskNode, Tag("ask")]
    | Annotated[ReplyNode, Tag("reply")]
    | Annotated[RememberNode, Tag("remember")]
    | Annotated[RecallNode, Tag("recall")]
    | Annotated[PublishNode, Tag("publish")]
    | Annotated[PipelineNode, Tag("pipeline")]
    | Annotated[GroupNode, Tag("group")],
    Discriminator(
        _kind_of,
        custom_error_type="node_kind",
        custom_error_message=f"A node needs exactly one of these keys: {', '.join(NODE_KINDS)}",
    ),
]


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
