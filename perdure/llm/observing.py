"""The span and the metrics of one request to a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opentelemetry.trace import SpanKind

from perdure.llm.endpoints import Endpoint
from perdure.llm.requests import Answer
from perdure.spec.data.replies import Usage
from perdure.spec.values import Json
from perdure.telemetry import tracing
from perdure.telemetry.metrics import CACHED_TOKENS, CONTEXT_USE, COST, REASONING_TOKENS, TOKENS


def _in_parts(message: Json) -> Json:
    """As the GenAI conventions write a message. Media is left out."""
    content = message.get("content") or ""
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": content}]
    else:
        texts = [content] if isinstance(content, str) else [block.get("text") for block in content]
        parts = [{"type": "text", "content": text} for text in texts if text]
    parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", ())]
    return {"role": message["role"], "parts": parts}


@contextmanager
def observed_call(
    endpoint: Endpoint, role: str, messages: list[Json]
) -> Iterator[Callable[[Answer, Usage, int], None]]:
    """Gives a function to call with the answer."""
    name = endpoint.model
    known = {
        "provider.name": "anthropic" if endpoint.is_anthropic else "openai",
        "request.model": name,
        "agent.name": role,
    }
    with tracing.operation("chat", name, known, SpanKind.CLIENT) as span:

        def finished(answer: Answer, usage: Usage, window: int) -> None:
            reason = "length" if answer.cut else "tool_call" if answer.calls else "stop"
            span.set_attributes(
                {
                    "gen_ai.response.finish_reasons": [reason],
                    "gen_ai.usage.input_tokens": usage["input_tokens"],
                    "gen_ai.usage.output_tokens": usage["output_tokens"],
                    "gen_ai.usage.cache_read.input_tokens": usage["cached_tokens"],
                    "gen_ai.usage.reasoning.output_tokens": usage["reasoning_tokens"],
                }
            )
            CONTEXT_USE.labels(name).observe(usage["input_tokens"] / window)

            def content() -> Json:
                made = [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in answer.calls]
                said = _in_parts({"role": "assistant", "content": answer.text, "tool_calls": made})
                return {
                    "input.messages": list(map(_in_parts, messages)),
                    "output.messages": [said | {"finish_reason": reason}],
                }

            tracing.add_content(span, content)

        yield finished


def count(usage: Usage, model: str, role: str, version: str) -> None:
    """For every request that may be billed, whether or not it gave an answer."""
    TOKENS.labels(model, "input").inc(usage["input_tokens"])
    TOKENS.labels(model, "output").inc(usage["output_tokens"])
    CACHED_TOKENS.labels(model).inc(usage["cached_tokens"])
    REASONING_TOKENS.labels(model).inc(usage["reasoning_tokens"])
    if usage["cost"] is not None:
        COST.labels(model, role, version).inc(float(usage["cost"]))
