"""OpenAI's Responses API, with nothing stored at the provider."""

from collections.abc import Callable, Iterable, Iterator

from perdure.llm.apis.base import ApiRequest, call_chunk, chunk, parts_of, with_cache_marks
from perdure.llm.apis.chat import BREAKPOINT
from perdure.llm.failures import ServerError
from perdure.llm.output_schemas import for_openai
from perdure.llm.wire import OUTPUT_ITEMS
from perdure.spec.values import Json

PATH = "/responses"
_INCOMPLETE = {"max_output_tokens": "length", "content_filter": "content_filter"}
# Chat Completions' names for options that this API nests.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def takes(options: Iterable[str]) -> bool:
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    return set(options) <= {*ResponseCreateParamsBase.__annotations__, *_MOVED}


def body_of(request: ApiRequest) -> Json:
    model = request.model
    messages = with_cache_marks(request.messages, *BREAKPOINT) if "cache_marks" in request.extras else request.messages
    items = [item for message in messages for item in _items(message)]
    body: Json = {"model": request.name, "input": items, "stream": True, "store": False}
    if request.tools:
        # Left out, `strict` would make every optional parameter a required one.
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in request.tools]
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if model.output_limit:
        body["max_output_tokens"] = model.output_limit
    if "encrypted_reasoning" in request.extras:
        body["include"] = ["reasoning.encrypted_content"]
    if "cache_key" in request.extras:
        body["prompt_cache_key"] = request.cache_key
    if request.schema and "schema" in request.extras:
        body["text"] = {"format": {"type": "json_schema", **for_openai(request.schema)}}
    for name, value in model.extra_body.items():
        if name in _MOVED:
            name, inner = _MOVED[name]
            value = {inner: value}
        body[name] = body.get(name, {}) | value if name in ("text", "reasoning") and value else value
    return body


def _items(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    if message["role"] == "assistant":
        return output_items(message)
    return [{"type": "message", "role": message["role"], "content": list(map(_input_part, parts_of(message)))}]


def _input_part(part: Json) -> Json:
    if part["type"] == "image_url":
        image = part["image_url"]
        return part | {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if part["type"] == "file":
        return {"type": "input_file", **part["file"]}
    return part | {"type": "input_text"} if part["type"] == "text" else part


def output_items(message: Json) -> list[Json]:
    """The items in the order in which the model made them, since a reasoning item must lead what it gave rise to."""
    text = message.get("content")
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    items = []
    for made in message.get(OUTPUT_ITEMS, ()):
        if made["type"] == "reasoning":
            items.append(made)
        elif made["type"] == "function_call" and calls:
            items.append(made | calls.pop(0))
        elif made["type"] == "message" and text:
            items.append(made | _said(text))
            text = None
    return [*items, *([_said(text)] if text else []), *calls]


def _said(text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def translator() -> Callable[[Json], Iterable[Json]]:
    return _Events().translate


class _Events:
    def __init__(self) -> None:
        self._items = 0
        self._has_spoken = False
        # The message under way has come in deltas.
        self._is_streamed = False

    def translate(self, event: Json) -> Iterator[Json]:
        match event.get("type"):
            case "response.output_text.delta":
                yield self._text(event["delta"])
            case "response.output_item.done":
                yield from self._finished(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                yield from self._ended(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise ServerError(None, event)

    def _text(self, text: str) -> Json:
        gap = "\n\n" if self._has_spoken and not self._is_streamed else ""
        self._has_spoken = self._is_streamed = True
        return chunk(content=gap + text)

    def _finished(self, item: Json) -> Iterator[Json]:
        self._items += 1
        if item["type"] == "reasoning":
            # One with only an id refers to what the provider was told not to store.
            if item.get("encrypted_content") or item.get("content"):
                kept = {name: item[name] for name in ("id", "content", "encrypted_content") if item.get(name)}
                yield chunk(**{OUTPUT_ITEMS: [{"type": "reasoning", "summary": item.get("summary") or [], **kept}]})
            return
        if item["type"] == "function_call":
            yield call_chunk(self._items, item.get("call_id"), item["name"], item.get("arguments"))
        elif item["type"] == "message":
            parts = item.get("content") or ()
            if not self._is_streamed:
                yield self._text("".join(part.get("text") or "" for part in parts))
            self._is_streamed = False
            yield from (chunk(refusal=part["refusal"]) for part in parts if part.get("refusal"))
        yield chunk(**{OUTPUT_ITEMS: [{name: item[name] for name in ("type", "id", "phase") if item.get(name)}]})

    def _ended(self, status: str, response: Json) -> Iterator[Json]:
        usage = response.get("usage") or {}
        yield {
            "usage": {
                "prompt_tokens": usage.get("input_tokens"),
                "completion_tokens": usage.get("output_tokens"),
                "prompt_tokens_details": usage.get("input_tokens_details"),
                "completion_tokens_details": usage.get("output_tokens_details"),
                "cost": usage.get("cost"),
            }
        }
        status = response.get("status") or status
        if status == "failed":
            raise ServerError(None, response.get("error"))
        for item in (response.get("output") or [])[self._items :]:
            yield from self._finished(item)
        reason = (response.get("incomplete_details") or {}).get("reason") or status
        yield chunk("stop" if status == "completed" else _INCOMPLETE.get(reason, reason))
