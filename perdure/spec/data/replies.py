"""The parts of a turn that the API describes and its client reads."""

from typing import Any, Literal

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


class Citation(TypedDict):
    number: int
    chunk_id: str
    source: str | None
    title: str | None
    heading: str | None
    page: int | None
    content: str
    cited: bool


class Reply(TypedDict):
    content: str
    citations: list[Citation]
    partial: bool


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    estimated: bool


class EffectReport(TypedDict):
    tool: str
    status: Literal["stands", "undone", "unknown"]


class ErrorInfo(TypedDict):
    """Some codes add fields, such as `errors` for a value that broke its schema."""

    code: str
    message: str


class PlanStep(TypedDict):
    text: str
    status: str


class Turn(TypedDict):
    id: str
    conversation_id: str | None
    status: Status
    version: str
    reply: Reply | None
    error: ErrorInfo | None
    effects: list[EffectReport]
    usage: Usage
    metadata: dict[str, Any]
