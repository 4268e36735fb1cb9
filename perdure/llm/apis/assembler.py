"""Rebuilding one answer from streamed chunks, whichever way the server cuts and labels them."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from perdure.llm.wire import REASONING_CONTENT
from perdure.spec.values import MAX_DEPTH, Json

_OPEN = "<think>"
_CLOSE = "</think>"
_BLOCK = re.compile(r"<think>(.*?)</think>\s*", re.DOTALL)
_DELTA_FIELDS = {"role", "content", "refusal", "tool_calls", "function_call"}
_CALL_FIELDS = {"index", "id", "type", "function"}
# Fields that hold a model's reasoning, or proof of it, and that some servers demand back.
_REASONING = re.compile("reason|think|thought|signature|extra_content|provider_specific")


def split_thinking(raw: str, final: bool) -> tuple[str, str]:
    """The answer and the thinking. Until the text is `final`, what may turn out to be thinking is held back."""
    thoughts = []
    before, closed, after = raw.partition(_CLOSE)
    if closed and _OPEN not in before:  # The chat template wrote the opening tag.
        thoughts = [before]
        raw = after
    thoughts += _BLOCK.findall(raw)
    answer, opened, unfinished = _BLOCK.sub("", raw).partition(_OPEN)
    if opened:
        thoughts.append(unfinished)
    elif not final:
        start = answer.rfind("<", -len(_CLOSE))
        if start >= 0 and (_OPEN.startswith(answer[start:]) or _CLOSE.startswith(answer[start:])):
            answer = answer[:start]
    return _whole_characters(answer, final).lstrip(), _whole_characters("".join(thoughts), True)


def _whole_characters(text: str, final: bool) -> str:
    """Joins the halves of an emoji that arrived in two chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace" if final else "ignore")


def _storable(value: Any, depth: int = 0) -> Any:
    """With whole characters only, and without what is nested too deeply to be read back."""
    if isinstance(value, str):
        return _whole_characters(value, True)
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return {_storable(key): _storable(item, depth + 1) for key, item in value.items()}
    return [_storable(item, depth + 1) for item in value] if isinstance(value, list) else value


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


@dataclass
class Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)


class Assembler:
    def __init__(self, tool_names: Collection[str] = ()) -> None:
        self._tool_names = tool_names
        self._raw = ""
        self._calls: list[Call] = []
        self._refusal = ""
        self.extra: Json = {}
        self.usage: Json | None = None
        self.finish_reason: str | None = None

    def text(self, final: bool = False) -> str:
        return split_thinking(self._raw, final)[0]

    def raw_text(self) -> str:
        """With any thinking that the model wrote into it."""
        return _whole_characters(self._raw, True)

    def thinking(self) -> str:
        return split_thinking(self._raw, True)[1]

    def refusal(self) -> str:
        return _whole_characters(self._refusal, True)

    def calls(self) -> list[Call]:
        return [
            Call(c.index, _storable(c.id), _storable(c.name), _storable(c.arguments), _storable(c.extra))
            for c in self._calls
            if c.name or c.arguments
        ]

    def extras(self) -> Json:
        stored: Json = _storable(self.extra)
        return stored

    def feed(self, chunk: Json) -> bool:
        """Takes one chunk. True if it brought text."""
        usage = chunk.get("usage")
        if usage and (usage.get("prompt_tokens") or usage.get("completion_tokens")):
            self.usage = usage
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        for key, value in delta.items():
            # DeepSeek wants even an empty one back.
            is_given = value or (key, value) == (REASONING_CONTENT, "")
            if is_given and key not in _DELTA_FIELDS and _REASONING.search(key):
                self.extra[key] = _merged(self.extra.get(key), value)
        for fragment in delta.get("tool_calls") or ():
            self._feed_call(fragment)
        self._refusal += delta.get("refusal") or ""
        content = delta.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        self._raw += content
        return bool(content)

    def _feed_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        call_id = fragment.get("id") or ""
        name = function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        call = self._continued(index, call_id, name)
        if call and arguments.lstrip().startswith("{") and _is_whole(call.arguments):
            if call.arguments.strip() in ("{}", arguments.strip()):
                call.arguments = ""  # A placeholder, or the whole call said again.
            else:
                name = name or call.name
                call = None
        if call is None:
            call = Call(index)
            self._calls.append(call)
        call.id = call.id or str(call_id)
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments += arguments
        call.extra |= {key: value for key, value in fragment.items() if value and key not in _CALL_FIELDS}

    def _continued(self, index: int | None, call_id: str, name: str) -> Call | None:
        """The call that a fragment belongs to, or None if it begins another."""
        peers = [call for call in self._calls if index is None or call.index == index]
        same_id = [call for call in peers if call_id and call.id == call_id]
        if not peers:
            # Some servers number the fragments and not the calls.
            return self._calls[-1] if self._calls and not name and not call_id else None
        call = (same_id or peers)[-1]
        if not name or not call.name:
            return call
        if call_id and call.id and not same_id:
            return None
        if name == call.name:
            return call
        still_naming = not call.arguments and call.name not in self._tool_names
        return call if still_naming and any(tool.startswith(call.name) for tool in self._tool_names) else None


def _merged(old: Any, new: Any) -> Any:
    """Text is appended. List items that carry the same index and type are parts of one item."""
    if isinstance(old, str) and isinstance(new, str):
        return old + new
    if isinstance(old, dict) and isinstance(new, dict):
        growing = {key: old[key] + new[key] for key in ("text", "summary", "thinking") if old.get(key) and new.get(key)}
        return old | {key: value for key, value in new.items() if value} | growing
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            last = old[-1]
            parts = isinstance(last, dict) and isinstance(item, dict) and "index" in item and "data" not in item
            if parts and (last.get("index"), last.get("type")) == (item["index"], item.get("type")):
                old[-1] = _merged(last, item)
            else:
                old.append(item)
        return old
    return new
