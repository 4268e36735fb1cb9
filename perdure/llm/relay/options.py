"""A request's options in the form of another API. One that has no counterpart there is refused, never dropped."""

from perdure.llm.output_schemas import for_anthropic
from perdure.llm.relay.reading import ClientRequest, Unsupported
from perdure.spec.app import ApiName
from perdure.spec.values import Json

# They have the same name and form in both of OpenAI's APIs.
_SHARED = (
    *("temperature", "top_p", "parallel_tool_calls", "metadata", "user", "safety_identifier", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention"),
)
_LIMITS = ("max_tokens", "max_completion_tokens")
_ANTHROPIC_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


def options_for(api: ApiName, asked: ClientRequest) -> Json:
    if api == asked.api:
        return dict(asked.options)
    options = _from_responses(asked.options, api) if asked.api == "responses" else dict(asked.options)
    if api == "chat":
        return options
    return _to_responses(options) if api == "responses" else _to_anthropic(options)


def _refuse_any(left: Json, api: ApiName) -> None:
    if left:
        raise Unsupported(f"`{min(left)}` for this model", f"It speaks the {api} API, which has no such option")


def _taken(options: Json, *names: str) -> Json:
    return {name: options.pop(name) for name in names if name in options}


def _from_responses(given: Json, api: ApiName) -> Json:
    left = dict(given)
    options = _taken(left, *_SHARED, "tool_choice")
    if isinstance(options.get("tool_choice"), dict):
        options["tool_choice"] = {"type": "function", "function": {"name": options["tool_choice"]["name"]}}
    if "max_output_tokens" in left:
        options["max_completion_tokens"] = left.pop("max_output_tokens")
    reasoning = dict(left.pop("reasoning", {}))
    if effort := reasoning.pop("effort", None):
        options["reasoning_effort"] = effort
    text = dict(left.pop("text", {}))
    options |= _taken(text, "verbosity")
    if form := dict(text.pop("format", {})):
        kind = form.pop("type")
        options["response_format"] = {"type": kind} | ({"json_schema": form} if form else {})
    _refuse_any(left | text | {f"reasoning.{name}": value for name, value in reasoning.items() if value}, api)
    return options


def _to_responses(left: Json) -> Json:
    options = _taken(left, *_SHARED, "tool_choice")
    if isinstance(options.get("tool_choice"), dict):
        options["tool_choice"] = {"type": "function", "name": options["tool_choice"]["function"]["name"]}
    for limit in _taken(left, *_LIMITS).values():
        options["max_output_tokens"] = limit
    if "reasoning_effort" in left:
        options["reasoning"] = {"effort": left.pop("reasoning_effort")}
    text = _taken(left, "verbosity")
    if form := left.pop("response_format", None):
        text["format"] = {"type": form["type"], **form.get("json_schema", {})}
    _refuse_any(left, "responses")
    return options | ({"text": text} if text else {})


def _to_anthropic(left: Json) -> Json:
    options = _taken(left, "temperature", "top_p")
    for limit in _taken(left, *_LIMITS).values():
        options["max_tokens"] = limit
    if stop := left.pop("stop", None):
        options["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    choice = left.pop("tool_choice", None)
    if isinstance(choice, dict):
        options["tool_choice"] = {"type": "tool", "name": choice["function"]["name"]}
    elif choice:
        options["tool_choice"] = {"type": _ANTHROPIC_CHOICES[choice]}
    if left.pop("parallel_tool_calls", True) is False and choice != "none":
        options.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True
    if form := left.pop("response_format", None):
        options |= _anthropic_format(form)
    _refuse_any(left, "anthropic")
    return options


def _anthropic_format(form: Json) -> Json:
    if form["type"] == "text":
        return {}
    if schema := for_anthropic(form.get("json_schema", {}).get("schema", {"type": "object"})):
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    raise Unsupported("this `response_format` for this model", "Give a JSON Schema that names every field")
