"""What the modules of all three APIs are given, and what they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol

from perdure.llm.wire import TURN_DATA
from perdure.spec.app import Model
from perdure.spec.values import Json

# Parts of a request that save money or repairs, and that are left out for a server which refuses them.
Extra = Literal["cache_key", "cache_marks", "encrypted_reasoning", "schema"]


@dataclass(frozen=True)
class ApiRequest:
    model: Model
    # The model's name on its server.
    name: str
    messages: list[Json]
    tools: list[Json]
    extras: frozenset[Extra]
    cache_key: str
    schema: Json | None


class Api(Protocol):
    PATH: str

    def body_of(self, request: ApiRequest) -> Json: ...

    def translator(self) -> Callable[[Json], Iterable[Json]]:
        """A function that turns each event of one stream into chunks of a chat completion."""


def chunk(finish_reason: str | None = None, /, **delta: object) -> Json:
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def call_chunk(index: int, id: str | None, name: str, arguments: object) -> Json:
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def parts_of(message: Json) -> list[Json]:
    """A message's content as new parts, with the turn's data in a part of its own."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return [dict(part) for part in content]
    said, marker, data = content.partition(f"\n\n{TURN_DATA}")
    return [{"type": "text", "text": text} for text in (said, marker.lstrip() + data) if text.strip()]


def with_cache_marks(messages: list[Json], name: str, mark: Json) -> list[Json]:
    """Marks where a later request can take up this one: after the instructions, and after the user's words.

    The turn's data follows those words and will be gone by the next turn, so a provider's own mark, at the very end,
    would never be found again. The user's message before keeps its mark, which is the one that this request reads.
    """
    users = [at for at, message in enumerate(messages) if message["role"] == "user" and not is_pictures(messages, at)]
    systems = [0] if messages[0]["role"] == "system" else []
    marked = list(messages)
    for at in (*systems, *users[-2:]):
        parts = parts_of(messages[at])
        if lasting := [part for part in parts if not part.get("text", "").startswith(TURN_DATA)]:
            lasting[-1][name] = mark
            marked[at] = messages[at] | {"content": parts}
    return marked


def is_pictures(messages: list[Json], at: int) -> bool:
    """A tool's message cannot hold pictures, so they follow it as the user's."""
    return at > 0 and messages[at - 1]["role"] == "tool" and isinstance(messages[at]["content"], list)
