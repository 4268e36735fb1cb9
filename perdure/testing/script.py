"""The things that a scripted model can do."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from perdure.llm.wire import DATE, TURN_DATA
from perdure.spec.values import Json, dumps


@dataclass
class Say:
    """Answers with text, a word at a time."""

    text: str
    """The whole answer."""
    pause: float = 0
    """The seconds to wait before each word."""
    finish_reason: str = "stop"
    """Why the answer ended. `length` imitates one that was cut short."""


class Call:
    """Calls a tool. A list of these calls several at once."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        """The tool's name."""
        self.arguments = arguments
        """The arguments that the model passes."""


@dataclass
class Refuse:
    """Answers with an HTTP error."""

    status: int
    """The HTTP status, such as 429."""
    message: str = "The script refuses."
    """The error's message."""
    headers: dict[str, str] = field(default_factory=dict)
    """Headers of the reply, such as `Retry-After`."""


@dataclass
class Chunks:
    """Streams these chunks exactly as given, to imitate a particular server."""

    chunks: Sequence[Json]
    """The body of each event, in the streaming format of the API that is asked."""
    pause: float = 0
    """The seconds to wait before each chunk that has content."""


Move = str | Say | Call | list[Call] | Refuse | Chunks


def user_text(request: Json) -> str:
    """What the user last said in a request to the scripted model, without the date and data that Perdure adds."""
    content = next(message["content"] for message in reversed(request["messages"]) if message["role"] == "user")
    text: str = content if isinstance(content, str) else "\n\n".join(part["text"] for part in content if "text" in part)
    said = text.partition(f"\n\n{TURN_DATA}")[0]
    return said.partition(DATE)[2].partition("]\n\n")[2] if DATE in said else said


def as_message(move: Say | list[Call]) -> tuple[Json, str]:
    """The whole message, and its finish reason."""
    if isinstance(move, Say):
        return {"role": "assistant", "content": move.text}, move.finish_reason
    functions = [{"name": call.name, "arguments": dumps(call.arguments)} for call in move]
    calls = [{"id": f"call_{secrets.token_hex(6)}", "type": "function", "function": f} for f in functions]
    return {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"


def as_deltas(message: Json) -> list[Json]:
    deltas: list[Json] = [{"content": word} for word in re.findall(r"\s*\S+|\s+", message["content"] or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        head = {**call, "index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = {"index": index, "function": {"arguments": call["function"]["arguments"]}}
        deltas += [{"tool_calls": [head]}, {"tool_calls": [rest]}]
    return deltas


def transcript_fault(messages: list[Json]) -> str | None:
    """Why the strictest real servers would refuse these messages, if they would."""
    owed: list[str] = []
    seen: set[str] = set()
    for position, message in enumerate(messages):
        role = message.get("role")
        if role == "system" and position:
            return "A system message may only come first."
        if role == "tool":
            if message.get("tool_call_id") not in owed:
                return f"Message {position} answers no open tool call."
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        elif not message.get("content") and not message.get("tool_calls"):
            return f"Message {position} is empty."
        for call in message.get("tool_calls") or ():
            if not call.get("id") or call["id"] in seen:
                return f"Message {position} has a tool call whose id is missing or used already."
            if not _is_json_object(call["function"]["arguments"]):
                return f"Message {position} has a tool call whose arguments are not a JSON object in a string."
            seen.add(call["id"])
            owed.append(call["id"])
    if owed:
        return f"The tool calls {owed} have no results."
    return (
        None
        if messages and messages[-1]["role"] in ("user", "tool")
        else "The last message must be a user's or a tool's."
    )


def _is_json_object(text: Any) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False
