"""Anthropic's Messages API."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from perdure.llm.apis.base import ApiRequest, call_chunk, chunk, parts_of, with_cache_marks
from perdure.llm.output_schemas import for_anthropic
from perdure.llm.wire import CONTENT_BLOCKS
from perdure.spec.values import Json, decode

PATH = "/v1/messages"
# This API requires a limit, and a model's thinking counts towards it.
DEFAULT_MAX_TOKENS = 8192
_MARK = {"type": "ephemeral"}
_THINKING = ("thinking", "redacted_thinking")
# For each kind of delta that is not text, the field that it extends.
_DELTAS = {"thinking_delta": "thinking", "signature_delta": "signature", "input_json_delta": "partial_json"}


def body_of(request: ApiRequest) -> Json:
    model = request.model
    is_marked = "cache_marks" in request.extras
    messages = with_cache_marks(request.messages, "cache_control", _MARK) if is_marked else request.messages
    system = [part for message in messages if message["role"] == "system" for part in parts_of(message)]
    spoken = (message for message in messages if message["role"] != "system")
    turns: list[Json] = [
        {"role": role, "content": [block for message in group for block in _blocks(message)]}
        for role, group in groupby(spoken, lambda message: "assistant" if message["role"] == "assistant" else "user")
    ]
    limit = model.output_limit or min(DEFAULT_MAX_TOKENS, model.context_window // 4)
    body: Json = {"model": request.name, "max_tokens": limit, "messages": turns, "stream": True}
    if system:
        body["system"] = system
    if request.tools:
        body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        if is_marked:  # For the next round of this turn. Writing to the cache costs extra, so only if there may be one.
            turns[-1]["content"][-1]["cache_control"] = _MARK
    if model.temperature is not None:
        body["temperature"] = model.temperature
    body |= model.extra_body
    if request.schema and "schema" in request.extras and (schema := for_anthropic(request.schema)):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}} | body.get("output_config", {})
    return body


def _tool(function: Json) -> Json:
    schema = function["parameters"] | {"type": "object"}
    return {"name": function["name"], "description": function["description"], "input_schema": schema}


def _blocks(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}]
    said = list(map(_input_block, parts_of(message)))
    calls = [
        {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": _input(call)}
        for call in message.get("tool_calls", ())
    ]
    # Thinking is accepted back only unchanged, and in its place among the other blocks.
    blocks = []
    for made in message.get(CONTENT_BLOCKS, ()):
        if made["type"] in _THINKING:
            blocks.append(made)
        elif waiting := {"text": said, "tool_use": calls}.get(made["type"]):
            blocks.append(waiting.pop(0))
    return [*blocks, *said, *calls]


def _input(call: Json) -> object:
    return decode(call["function"]["arguments"])


def _input_block(part: Json) -> Json:
    if part["type"] != "image_url":
        return part
    head, _, data = part.pop("image_url")["url"].partition(";base64,")
    source = {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
    return part | {"type": "image", "source": source if data else {"type": "url", "url": head}}


def translator() -> Callable[[Json], Iterable[Json]]:
    return _Events().translate


class _Events:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}

    def translate(self, event: Json) -> Iterator[Json]:
        match event.get("type"):
            case "message_start":
                # Its count of output is of the first token alone.
                yield self._counted((event["message"].get("usage") or {}) | {"output_tokens": None})
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                yield chunk(content=event["content_block"].get("text"))
            case "content_block_delta" if event["delta"]["type"] == "text_delta":
                yield chunk(content=event["delta"]["text"])
            case "content_block_delta" if field := _DELTAS.get(event["delta"]["type"]):
                block = self._blocks[event["index"]]
                block[field] = (block.get(field) or "") + event["delta"][field]
            case "message_delta":
                yield self._counted(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    yield from self._finished()
                    yield chunk(reason, refusal=(event["delta"].get("stop_details") or {}).get("explanation"))

    def _finished(self) -> Iterator[Json]:
        blocks = self._blocks
        self._blocks = {}
        for index, block in blocks.items():
            if block["type"] == "tool_use":
                yield call_chunk(index, block["id"], block["name"], block.get("partial_json") or block.get("input"))
        if any(block["type"] in _THINKING for block in blocks.values()):
            kept = [block if block["type"] in _THINKING else {"type": block["type"]} for block in blocks.values()]
            yield chunk(**{CONTENT_BLOCKS: kept})

    def _counted(self, reported: Json) -> Json:
        self._usage |= {name: value for name, value in reported.items() if value is not None}
        usage = self._usage
        read = usage.get("cache_read_input_tokens", 0)
        written = usage.get("cache_creation_input_tokens", 0)
        return {
            "usage": {
                # Here, `input_tokens` leaves out what was read from the cache or written to it.
                "prompt_tokens": usage.get("input_tokens", 0) + read + written,
                "completion_tokens": usage.get("output_tokens"),
                "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
                "completion_tokens_details": {
                    "reasoning_tokens": usage.get("output_tokens_details", {}).get("thinking_tokens")
                },
                "cost": usage.get("cost"),
            }
        }
