"""Reading the body that an OpenAI SDK sent, as a request in the common form."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from perdure.llm.wire import OUTPUT_ITEMS
from perdure.spec.errors import Fault, TooLarge
from perdure.spec.values import Json

ClientApi = Literal["chat", "responses"]

MAX_REQUEST_BYTES = 32_000_000
_PATHS: dict[str, ClientApi] = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}
# The app's settings decide these, or they only say how the answer is delivered.
_SET_ASIDE = ("model", "stream", "stream_options", "store", "include", "n")
_STATELESS = "Perdure keeps nothing at the provider. Send the whole conversation"
_UNRECORDED = "Perdure records only an answer's text and function calls"
_UNSEEN = "It would pass the app's middleware unseen"
_UNSUPPORTED = {
    **dict.fromkeys(("previous_response_id", "conversation", "background"), _STATELESS),
    **dict.fromkeys(("logprobs", "top_logprobs", "audio", "functions", "web_search_options"), _UNRECORDED),
    **dict.fromkeys(("prediction", "prompt"), _UNSEEN),
}


class Unsupported(Fault):
    def __init__(self, what: str, why: str) -> None:
        super().__init__("bad_input", f"A tool's OpenAI client does not take {what}. {why}.")


@dataclass(frozen=True)
class ClientRequest:
    api: ClientApi
    # Both are in the form of a chat completion.
    messages: list[Json]
    tools: list[Json]
    # The rest of the body, in the form of `api`.
    options: Json
    streams: bool
    size: int
    # The same for two requests only if they ask the same.
    fingerprint: str


def read_request(path: str, content: bytes) -> ClientRequest:
    if path not in _PATHS:
        raise Unsupported(path, "It serves chat.completions and responses")
    if len(content) > MAX_REQUEST_BYTES:
        raise TooLarge("too_large", f"A request to a model may have at most {MAX_REQUEST_BYTES // 1_000_000} MB.")
    try:
        return _read(_PATHS[path], msgspec.json.decode(content), len(content))
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise Fault("bad_input", f"The request to the model is malformed ({type(error).__name__}: {error}).") from None


def _read(api: ClientApi, body: Json, size: int) -> ClientRequest:
    for name, why in _UNSUPPORTED.items():
        if body.get(name):
            raise Unsupported(f"`{name}`", why)
    if body.get("n") not in (None, 1):
        raise Unsupported("`n` above 1", "Make several calls")
    options = {name: value for name, value in _given(body).items() if name not in _SET_ASIDE}
    tools = [_tool(tool, api) for tool in options.pop("tools", ())]
    if api == "chat":
        messages = [_message(message) for message in options.pop("messages")]
    else:
        messages = _from_items(options.pop("instructions", ""), options.pop("input"))
    if not messages:
        raise ValueError("it has no messages")
    fingerprint = hashlib.sha256(msgspec.json.encode([api, messages, tools, options], order="sorted")).hexdigest()
    return ClientRequest(api, messages, tools, options, bool(body.get("stream")), size, fingerprint)


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _tool(tool: Json, api: ClientApi) -> Json:
    if tool["type"] != "function":
        raise Unsupported(f"a tool of type {tool['type']!r}", _UNRECORDED)
    function = _given(tool["function"] if api == "chat" else tool)
    function.pop("type", None)
    defaults = {"name": function["name"], "description": "", "parameters": {"type": "object", "properties": {}}}
    return {"type": "function", "function": defaults | function}


def _joined(content: Any) -> str:
    """Only a user's message holds more than text."""
    if isinstance(content, str):
        return content
    if any("text" not in part and "refusal" not in part for part in content):
        raise Unsupported("media outside a user's message", "Send it in a user's message")
    return "".join(part.get("text") or part.get("refusal") or "" for part in content)


def _message(given: Json) -> Json:
    message = _given(given)
    if message["role"] == "assistant":
        return message | {"content": _joined(message.get("content", "")) or None}
    return message if message["role"] == "user" else message | {"content": _joined(message["content"])}


def _from_items(instructions: str, items: str | list[Json]) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": instructions}] if instructions else []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else map(_given, items):
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _joined(item["output"])})
        elif kind in ("reasoning", "function_call") or item.get("role") == "assistant":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None, OUTPUT_ITEMS: []})
            _add_output(messages[-1], kind, item)
        elif kind == "message":
            content = item["content"]
            parts = content if isinstance(content, str) else list(map(_chat_part, content))
            messages.append(_message({"role": item["role"], "content": parts}))
        else:
            raise Unsupported(f"an input item of type {kind!r}", _UNRECORDED)
    return messages


def _add_output(message: Json, kind: str, item: Json) -> None:
    if kind == "reasoning":
        message[OUTPUT_ITEMS].append(item)
        return
    message[OUTPUT_ITEMS].append({"type": kind} | {name: item[name] for name in ("id", "phase") if name in item})
    if kind == "function_call":
        function = {"name": item["name"], "arguments": item["arguments"]}
        message.setdefault("tool_calls", []).append({"id": item["call_id"], "type": "function", "function": function})
    else:
        message["content"] = "\n\n".join(filter(None, (message["content"], _joined(item["content"])))) or None


def _chat_part(part: Json) -> Json:
    match part["type"]:
        case "input_text":
            return {"type": "text", "text": part["text"]}
        case "input_image" if part.get("image_url"):
            return {"type": "image_url", "image_url": {"url": part["image_url"], "detail": part.get("detail", "auto")}}
        case "input_file":
            return {"type": "file", "file": {name: value for name, value in part.items() if name != "type"}}
    raise Unsupported(f"this part of type {part['type']!r}", "Send text, a picture's URL or data, or a file")
