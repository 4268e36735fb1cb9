"""An answer as it is recorded, and as an OpenAI SDK is given it. The same record always gives the same bytes."""

import secrets
import time
from collections.abc import Iterator
from typing import Literal, TypedDict

from perdure.llm.apis.responses import output_items
from perdure.llm.relay.reading import ClientRequest
from perdure.llm.requests import Answer
from perdure.spec.data.replies import Usage
from perdure.spec.errors import Fault
from perdure.spec.values import Json, dumps, encode
from perdure.tools.openai_clients import HttpReply

_STATUSES = {
    "model_unauthorized": 401,
    "model_not_found": 404,
    "too_large": 413,
    "budget_spent": 429,
    "model_unavailable": 503,
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# How each kind of item begins in a stream.
_EMPTY: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}, "reasoning": {}}


class Completion(TypedDict):
    id: str
    created: int
    model: str
    # A chat completion's.
    message: Json
    finish_reason: Literal["stop", "tool_calls", "length", "content_filter"]
    usage: Json


def completion_of(answer: Answer, usage: Usage) -> Completion:
    id = secrets.token_hex(12)
    message: Json = {"role": "assistant", "content": answer.text or (None if answer.calls else ""), **answer.extra}
    if answer.refusal:
        message["refusal"] = answer.refusal
    if answer.calls:
        # A middleware's own calls need have only a name and arguments.
        message["tool_calls"] = [
            {
                **getattr(call, "extra", {}),
                "id": getattr(call, "id", "") or f"call_{id}_{position}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments or "{}"},
            }
            for position, call in enumerate(answer.calls)
        ]
    counts = {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["input_tokens"] + usage["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": usage["cached_tokens"]},
        "completion_tokens_details": {"reasoning_tokens": usage["reasoning_tokens"]},
    }
    completion = Completion(
        id=id, created=int(time.time()), model=answer.model, message=message, finish_reason="stop", usage=counts
    )
    if answer.is_filtered:
        completion["finish_reason"] = "content_filter"
    elif answer.cut or answer.calls:
        completion["finish_reason"] = "length" if answer.cut else "tool_calls"
    return completion


def reply_with(completion: Completion, asked: ClientRequest) -> HttpReply:
    if not asked.streams:
        return HttpReply(200, encode(_chat(completion) if asked.api == "chat" else _response(completion)))
    if asked.api == "chat":
        frames = [*(f"data: {dumps(chunk)}\n\n" for chunk in _chunks(completion)), "data: [DONE]\n\n"]
    else:
        events = (event | {"sequence_number": at} for at, event in enumerate(_events(_response(completion))))
        frames = [f"event: {event['type']}\ndata: {dumps(event)}\n\n" for event in events]
    return HttpReply(200, "".join(frames).encode(), "text/event-stream")


def error_reply(fault: Fault) -> HttpReply:
    # Frameworks know a prompt that is too long by OpenAI's code for it.
    code = "context_length_exceeded" if fault.code == "prompt_too_long" else fault.code
    body = {"error": {"message": fault.message, "type": fault.code, "code": code, "param": None}}
    return HttpReply(_STATUSES.get(fault.code, 400), encode(body), fault=fault)


def _head(completion: Completion, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{completion['id']}",
        "object": kind,
        "created": completion["created"],
        "model": completion["model"],
    }


def _chat(completion: Completion) -> Json:
    choice = {"index": 0, "message": completion["message"], "finish_reason": completion["finish_reason"]}
    return _head(completion, "chat.completion") | {"choices": [choice], "usage": completion["usage"]}


def _chunks(completion: Completion) -> Iterator[Json]:
    head = _head(completion, "chat.completion.chunk")
    delta = {name: _indexed(value) for name, value in completion["message"].items()}
    yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    last = {"index": 0, "delta": {}, "finish_reason": completion["finish_reason"]}
    yield head | {"choices": [last], "usage": completion["usage"]}


def _indexed(value: object) -> object:
    """In a stream, the SDK takes a list's objects by their `index`."""
    if not isinstance(value, list):
        return value
    return [{**item, "index": at} if isinstance(item, dict) else item for at, item in enumerate(value)]


def _response(completion: Completion) -> Json:
    message = completion["message"]
    items = output_items(message)
    if "refusal" in message:
        content = [{"type": "refusal", "refusal": message["refusal"]}]
        items.append({"type": "message", "role": "assistant", "status": "completed", "content": content})
    prefixes = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
    reason = _INCOMPLETE.get(completion["finish_reason"])
    usage = completion["usage"]
    return {
        "id": f"resp_{completion['id']}",
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [{"id": f"{prefixes[item['type']]}_{completion['id']}{at}"} | item for at, item in enumerate(items)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "total_tokens": usage["total_tokens"],
            "input_tokens_details": usage["prompt_tokens_details"] | {"cache_write_tokens": 0},
            "output_tokens_details": usage["completion_tokens_details"],
        },
    }


def _events(response: Json) -> Iterator[Json]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": begun}
    for at, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": at}
        yield {"type": "response.output_item.added", "output_index": at, "item": item | _EMPTY[item["type"]]}
        if item["type"] == "function_call":
            kind = "response.function_call_arguments"
            yield {"type": f"{kind}.delta", **place, "delta": item["arguments"]}
            yield {"type": f"{kind}.done", **place, "name": item["name"], "arguments": item["arguments"]}
        elif item["type"] == "message":
            yield from _part_events(item["content"][0], place | {"content_index": 0})
        yield {"type": "response.output_item.done", "output_index": at, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _part_events(part: Json, place: Json) -> Iterator[Json]:
    field = "text" if part["type"] == "output_text" else "refusal"
    yield {"type": "response.content_part.added", **place, "part": part | {field: ""}}
    yield {"type": f"response.{part['type']}.delta", **place, "delta": part[field], "logprobs": []}
    yield {"type": f"response.{part['type']}.done", **place, field: part[field], "logprobs": []}
    yield {"type": "response.content_part.done", **place, "part": part}
