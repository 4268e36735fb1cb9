"""The events that clients follow. Each is stored and sent as its `type` and its fields."""

from typing import Any, ClassVar, cast

from msgspec import Struct, convert, structs

from perdure.spec.data.replies import PlanStep, Turn
from perdure.spec.data.usage import read_usage
from perdure.spec.values import Json


class _Plain(Struct):
    type: ClassVar[str]

    def fields(self) -> Json:
        return structs.asdict(self)


class Delta(_Plain):
    """Text to append to the reply."""

    type = "delta"
    text: str


class Reset(_Plain):
    """The reply so far is to be discarded."""

    type = "reset"


class NodeEnded(_Plain):
    type = "step"
    node: str
    outcome: str


class ToolCalled(_Plain):
    type = "tool.called"
    id: str
    name: str
    arguments: Json | None
    # Of the role that made the call.
    level: int
    show_user: bool = False


class ToolFinished(_Plain):
    type = "tool.finished"
    id: str
    name: str
    status: str


class ToolUndone(_Plain):
    type = "tool.undone"
    name: str


class PlanUpdated(_Plain):
    type = "plan.updated"
    role: str | None
    steps: list[PlanStep] | None
    level: int


class Notice(_Plain):
    type = "notice"
    sender: str | None
    content: Any
    metadata: Json


class ReviewChanged(Struct):
    # "review.opened", "review.reminder", "review.escalated" or "review.closed"
    type: str
    review_id: str
    kind: str
    queue: str
    status: str

    def fields(self) -> Json:
        return {"review_id": self.review_id, "kind": self.kind, "queue": self.queue, "status": self.status}


class TurnChanged(Struct):
    # "turn." and then "started", "queued", "delayed", or the turn's status
    type: str
    turn: Turn

    def fields(self) -> Json:
        return dict(self.turn)


Body = (
    Delta
    | Reset
    | NodeEnded
    | ToolCalled
    | ToolFinished
    | ToolUndone
    | PlanUpdated
    | Notice
    | ReviewChanged
    | TurnChanged
)
_BY_TYPE = {kind.type: kind for kind in _Plain.__subclasses__()}


def read_body(type: str, fields: Json) -> Body:
    if type.startswith("turn."):
        # Turns of stored format 1 have no `effects`.
        return TurnChanged(type, cast(Turn, {"effects": []} | fields | {"usage": read_usage(fields["usage"])}))
    if type.startswith("review."):
        return ReviewChanged(type, **fields)
    return cast(Body, convert(fields, _BY_TYPE[type]))


class Event(Struct):
    # Its number within its conversation. One that is not stored has 0.
    seq: int
    run_id: str
    body: Body
