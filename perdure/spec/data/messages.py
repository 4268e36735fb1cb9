"""Messages and their content."""

from typing import Any, Literal

from msgspec import Struct, field

from perdure.spec.data.forms import OpenQuestion
from perdure.spec.data.results import ToolResult
from perdure.spec.values import Json, dumps

Content = str | list[Json]
MessageType = Literal[
    "input", "reply", "tool_calls", "tool_result", "notice", "draft", "repair", "reasoning", "declined"
]

# These are for building prompts only: a refused output and the request to repair it, the reasoning behind a final
# answer, and the note that a model or its filter would not answer.
INTERNAL: tuple[MessageType, ...] = ("draft", "repair", "reasoning", "declined")
# The content of a "declined" message, where a guard stopped the turn's input.
GUARDED = "guarded"
FILE_BLOCKS = ("image", "audio", "file")


class ToolCall(Struct, omit_defaults=True):
    id: str
    name: str
    arguments: str
    extra: dict[str, Any] = field(default_factory=dict)  # signatures that the server wants back
    show_user: bool = False


class Message(Struct, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    type: MessageType
    sender: str | None = None
    content: str | list[dict[str, Any]] = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    citations: list[Any] = field(default_factory=list)
    partial: bool = False
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    # Where in its turn the message arose. Call ids repeat, so a result is tied to its call by these.
    node: str = ""
    round: int = 0
    call: int = 0
    # Of the role that made the call. A reader below it is shown neither the call nor its result.
    level: int = 0
    # The level at which the call was really made, where the caller's was lower.
    acting_level: int | None = None
    # A result that the end user may read.
    show_user: bool = False
    # What `model` produced beside the calls, and may demand back.
    model: str = ""
    thinking: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    # In a tool's result, the question that must be answered before the call is made. In a reply, that call.
    question: OpenQuestion | None = None
    confirmation: dict[str, Any] | None = None
    # With a call to search: the numbers that passages had by then, by their ids.
    sources: dict[str, int] = field(default_factory=dict)
    # Those that a tool's result held, each with its `media_type`, `data` and `is_checked`.
    pictures: list[dict[str, Any]] = field(default_factory=list)
    # Of a user's message, where the caller named one.
    timezone: str | None = None
    # These are filled in for a prompt, and never stored: the text of its attachments, and the day that it was sent on.
    documents: list[str] = field(default_factory=list)
    day: str = ""
    # Set by the store.
    seq: int = 0
    run_id: str = ""
    created_at: float = 0


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def pressed_button(content: Content) -> Json | None:
    """The message's answer to a confirmation, if it has one as a block."""
    blocks = [] if isinstance(content, str) else content
    return next((block for block in blocks if block["type"] == "confirmation"), None)


def turn_input(content: Content, metadata: Json) -> Json:
    """What a chat flow sees as `input`."""
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    data = {key: value for block in blocks if block["type"] == "data" for key, value in block["data"].items()}
    files = [block["file"] for block in blocks if block["type"] in FILE_BLOCKS]
    return {"content": text_of(content), "data": data, "files": files, "metadata": metadata}


TURN_INPUT_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "content": {"type": "string"},
        "data": {"type": "object"},
        "files": {"type": "array", "items": {"type": "string"}},
        "metadata": {"type": "object"},
    },
}


def result_message(asked: Message, call: int, result: ToolResult) -> Message:
    """The answer to one of the calls in `asked`."""
    return Message(
        "tool",
        "tool_result",
        sender=asked.tool_calls[call].name,
        content=dumps(result),
        tool_call_id=asked.tool_calls[call].id,
        node=asked.node,
        round=asked.round,
        call=call,
        level=asked.level,
        acting_level=asked.acting_level,
        show_user=asked.tool_calls[call].show_user and result["status"] == "success",
    )
