"""What a tool call gives, and what a step records of the calls that it made."""

from typing import Any, Literal, NotRequired, TypedDict

from perdure.spec.data.replies import ErrorInfo
from perdure.spec.values import Json

FailureStatus = Literal["error", "denied", "rejected", "cancelled", "pending"]


class Success(TypedDict):
    status: Literal["success"]
    data: Any
    # For the model, such as that a reviewer changed the arguments.
    note: NotRequired[str]


class Failure(TypedDict):
    status: FailureStatus
    error: ErrorInfo
    note: NotRequired[str]


# Plain dicts, since models read them as JSON, and an app's middleware is given them.
ToolResult = Success | Failure


def success(data: object) -> Success:
    return {"status": "success", "data": data}


def failure(code: str, message: str, status: FailureStatus = "error") -> Failure:
    return {"status": status, "error": {"code": code, "message": message}}


def error_code(result: ToolResult) -> str | None:
    return None if result["status"] == "success" else result["error"]["code"]


class Trace(TypedDict, total=False):
    """What a step asked of a model, a tool or an index, so that it can be explained and replayed."""

    # A model call: the role, the round and a digest of the input; and then the answer, or the error.
    model: list[str | int]
    text: str
    calls: list[list[str]]
    error: ErrorInfo
    # The model's output, or what it was shown of a tool's, was cut short.
    cut: bool
    # A tool call. A flow's plain success is in the step's output, and its `result` is None.
    tool: str
    arguments: Json
    result: ToolResult | None
    refused: bool
    # The guard that tripped, and a digest of it with the text.
    guard: list[str]
    intent: str | None
    search: str
    recall: list[str]
    # The runs that the step started.
    started: list[str]
