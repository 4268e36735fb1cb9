"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections.abc import Callable, Iterable

from perdure.llm.apis.base import ApiRequest, with_cache_marks
from perdure.llm.output_schemas import for_openai
from perdure.spec.values import Json

PATH = "/chat/completions"
BREAKPOINT = ("prompt_cache_breakpoint", {"mode": "explicit"})
_SETTINGS = ("temperature", "max_tokens", "max_completion_tokens")


def body_of(request: ApiRequest) -> Json:
    model = request.model
    messages = with_cache_marks(request.messages, *BREAKPOINT) if "cache_marks" in request.extras else request.messages
    body: Json = {"model": request.name, "messages": messages, "stream": True}
    body |= {name: value for name in _SETTINGS if (value := getattr(model, name)) is not None}
    if request.tools:
        body["tools"] = request.tools
    if model.stream_usage:
        body["stream_options"] = {"include_usage": True}
    if "cache_key" in request.extras:
        body["prompt_cache_key"] = request.cache_key
    if request.schema and "schema" in request.extras:
        body["response_format"] = {"type": "json_schema", "json_schema": for_openai(request.schema)}
    return body | model.extra_body


def translator() -> Callable[[Json], Iterable[Json]]:
    return lambda event: (event,)
