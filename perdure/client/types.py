"""What the API answers. Fractions are exact decimals."""

from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

from perdure.spec.data.replies import Citation, EffectReport, Reply, Status, Usage


class Error(TypedDict):
    code: str
    message: str


class Turn(TypedDict):
    id: str
    conversation_id: str | None
    status: Status
    version: str
    reply: Reply | None
    error: Error | None
    effects: list[EffectReport]
    usage: Usage
    metadata: dict[str, Any]


class StepView(TypedDict):
    node: str
    status: str
    output: Any
    error: Error | None
    duration_ms: Decimal | None
    waits_for: NotRequired[str]


class RunDetail(Turn):
    flow: str
    user: str | None
    output: Any
    steps: list[StepView]
    created_at: Decimal
    ended_at: Decimal | None
    temporal_url: str | None


class StoredMessage(TypedDict):
    id: int
    turn_id: str
    role: Literal["user", "assistant", "tool"]
    type: str
    sender: str | None
    content: str | list[dict[str, Any]]
    tool_calls: list[dict[str, Any]]
    citations: list[Citation]


class ReviewView(TypedDict):
    id: str
    kind: str
    status: str
    queue: str
    conversation_id: str | None
    run_id: str
    node: str
    user: str | None
    tool: str | None
    values: dict[str, Any]
    revision: int
    json_schema: dict[str, Any] | None
    editable: list[str]
    due_at: Decimal | None


class Passage(TypedDict):
    chunk_id: str
    score: Decimal
    confidence: Decimal
    content: str
    metadata: dict[str, Any]


class FileView(TypedDict):
    id: str
    name: str
    media_type: str
    size: int


class RecordView(TypedDict):
    id: str
    schema: str
    data: dict[str, Any]
    source: dict[str, Any]
    created_at: Decimal


# Each has `type`, `seq` and `turn_id`, and the fields of its type.
Event = dict[str, Any]
