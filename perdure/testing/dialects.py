"""The Responses and Messages APIs, as the scripted model serves them. Scripts and requests stay in the chat form."""

import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from perdure.spec.values import Json


@dataclass(frozen=True)
class Spoken:
    """What the model is to say: a chat completion's message, its text word by word, how it ends, and its usage."""

    message: Json
    words: list[str]
    finish_reason: str
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Dialect:
    as_chat: Callable[[Json], Json]
    events: Callable[[Spoken], Iterator[Json]]


def _content(parts: str | list[Json]) -> str | list[Json]:
    if isinstance(parts, str):
        return parts
    if all("text" in part for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return [{"type": "text", "text": part["text"]} if "text" in part else _image(part) for part in parts]


def _image(part: Json) -> Json:
    url = part.get("image_url") or "data:{media_type};base64,{data}".format(**part["source"])
    return {"type": "image_url", "image_url": {"url": url}}


def _add_call(messages: list[Json], id: str, name: str, arguments: str) -> None:
    if messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": None})
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    messages[-1].setdefault("tool_calls", []).append(call)


def _chat_body(body: Json, messages: list[Json], parameters: str) -> Json:
    functions = [
        {"name": tool["name"], "description": tool.get("description"), "parameters": tool[parameters]}
        for tool in body.get("tools", ())
    ]
    tools = {"tools": [{"type": "function", "function": function} for function in functions]} if functions else {}
    return {"model": body["model"], "messages": messages, "stream": True, **tools}


def _from_responses(body: Json) -> Json:
    messages: list[Json] = []
    for item in body["input"]:
        if item["type"] == "message":
            messages.append({"role": item["role"], "content": _content(item["content"])})
        elif item["type"] == "function_call":
            _add_call(messages, item["call_id"], item["name"], item["arguments"])
        elif item["type"] == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    return _chat_body(body, messages, "parameters")


def _from_messages(body: Json) -> Json:
    messages: list[Json] = [{"role": "system", "content": _content(body["system"])}] if "system" in body else []
    for turn in body["messages"]:
        blocks = turn["content"]
        for result in (block for block in blocks if block["type"] == "tool_result"):
            messages.append({"role": "tool", "tool_call_id": result["tool_use_id"], "content": result["content"]})
        if said := [block for block in blocks if block["type"] in ("text", "image")]:
            messages.append({"role": turn["role"], "content": _content(said)})
        for use in (block for block in blocks if block["type"] == "tool_use"):
            _add_call(messages, use["id"], use["name"], json.dumps(use["input"], separators=(",", ":")))
    return _chat_body(body, messages, "input_schema")


def _responses_events(spoken: Spoken) -> Iterator[Json]:
    items: list[Json] = []
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    if text := spoken.message["content"]:
        item_id = f"msg_{secrets.token_hex(6)}"
        place = {"item_id": item_id, "output_index": 0, "content_index": 0}
        yield from ({"type": "response.output_text.delta", **place, "delta": word} for word in spoken.words)
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append({"type": "message", "id": item_id, "role": "assistant", "content": content})
    for call in spoken.message.get("tool_calls", ()):
        items.append({"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], **call["function"]})
    yield from (
        {"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)
    )
    reason = spoken.finish_reason
    status = "completed" if reason in ("stop", "tool_calls") else "incomplete"
    details = {"reason": "max_output_tokens" if reason == "length" else reason} if status == "incomplete" else None
    usage = {"input_tokens": spoken.input_tokens, "output_tokens": spoken.output_tokens}
    response = {"status": status, "incomplete_details": details, "output": items, "usage": usage}
    yield {"type": f"response.{status}", "response": response}


def _messages_events(spoken: Spoken) -> Iterator[Json]:
    usage = {"input_tokens": spoken.input_tokens, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    blocks: list[tuple[Json, list[Json]]] = []
    if spoken.words:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in spoken.words]))
    for call in spoken.message.get("tool_calls", ()):
        use = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}
        blocks.append((use, [{"type": "input_json_delta", "partial_json": call["function"]["arguments"]}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    names = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
    delta = {"stop_reason": names.get(spoken.finish_reason, spoken.finish_reason)}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": spoken.output_tokens}}
    yield {"type": "message_stop"}


DIALECTS = {
    "/v1/responses": Dialect(_from_responses, _responses_events),
    "/v1/messages": Dialect(_from_messages, _messages_events),
}
