"""The kinds of node. To add one, see CONTRIBUTING.md."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from perdure.spec.data.steps import WorkerKind
from perdure.spec.scalars import Duration, Name, Retries, Spec
from perdure.spec.tools import Terms
from perdure.spec.values import Json
from perdure.spec.wording import Wording

MAX_REPEATS = 1000
SchemaRef = str | Json
# Each kind that an app may use, by its key in app.yaml. A class joins by naming its `kind`.
NODE_KINDS: dict[str, type["BaseNode"]] = {}


class BaseNode(Spec):
    # The key that marks a node of this kind in app.yaml.
    kind: ClassVar[str]
    # Names its handler in Temporal's histories, and so never changes.
    activity: ClassVar[str]
    worker: ClassVar[WorkerKind] = "workflows"
    # The JSON Schema of each field of its output, where that is always the same.
    gives: ClassVar[Json | None] = None
    # Only Perdure's own flows have it.
    is_internal: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in vars(cls) and not cls.is_internal:
            NODE_KINDS[cls.kind] = cls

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
    worker = "retrieval"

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
    worker = "retrieval"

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
    worker = "retrieval"

    remember: str

    def label(self, name: str) -> str:
        return f"remember {self.remember}"


class RecallNode(ActingNode):
    kind = activity = "recall"
    worker = "retrieval"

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
    gives = {"runs": {"type": "array"}, "dead": {"type": "array"}}

    publish: str

    def label(self, name: str) -> str:
        return f"publish {name if '{' in self.publish else self.publish}"

    def templates(self) -> Json:
        return {"publish": self.publish, **super().templates()}


class PipelineNode(FedNode):
    """Each role is given what the one before it gave."""

    kind = "pipeline"
    activity = "team"

    pipeline: list[str] = Field(min_length=1, max_length=50)

    @property
    def members(self) -> list[str]:
        return self.pipeline

    def label(self, name: str) -> str:
        return f"pipeline {name}"


class GroupNode(FedNode):
    """Each role sees all that has been said. They speak in order, or as the moderator says."""

    kind = "group"
    activity = "team"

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
    """Carries out the decision on a proposal."""

    kind = activity = "adopt"
    worker = "retrieval"
    is_internal = True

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
    worker = "models"

    role: str

    def label(self, name: str) -> str:
        return f"model {self.role}"


class ToolNode(RepeatableNode, ActingNode):
    kind = "tool"
    activity = "call_tool"
    worker = "tools"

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
    gives = {"run_id": {"type": "string"}}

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
    worker = "models"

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


def _kind_of(node: object) -> str | None:
    if isinstance(node, BaseNode):
        return node.kind
    kinds = [kind for kind in NODE_KINDS if isinstance(node, dict) and kind in node]
    return kinds[0] if len(kinds) == 1 else None


if TYPE_CHECKING:
    Node = BaseNode
else:
    Node = Annotated[
        reduce(operator.or_, (Annotated[node, Tag(kind)] for kind, node in NODE_KINDS.items())),
        Discriminator(
            _kind_of,
            custom_error_type="node_kind",
            custom_error_message=f"A node needs exactly one of these keys: {', '.join(NODE_KINDS)}",
        ),
    ]
