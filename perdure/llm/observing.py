"""The span and the metrics of one request to a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry.trace import SpanKind

from perdure.llm.endpoints import Endpoint
from perdure.llm.stream import Call
from perdure.spec.data.replies import Usage
from perdure.spec.values import Json
from perdure.telemetry import tracing
from perdure.telemetry.metrics import CONTEXT_USE, TOKENS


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
) -> Iterator[Callable[[str, Sequence[Call], bool, Usage, int], None]]:
    """Gives a function to call with the answer."""
    name = endpoint.model
    known = {"provider.name": "openai", "request.model": name, "agent.name": role}
    with tracing.operation("chat", name, known, SpanKind.CLIENT) as span:

        def finished(text: str, calls: Sequence[Call], cut: bool, usage: Usage, window: int) -> None:
            reason = "length" if cut else "tool_call" if calls else "stop"
            span.set_attribute("gen_ai.response.finish_reasons", [reason])
            for direction, count in (("input", usage["input_tokens"]), ("output", usage["output_tokens"])):
                span.set_attribute(f"gen_ai.usage.{direction}_tokens", count)
                TOKENS.labels(name, direction).inc(count)
            CONTEXT_USE.labels(name).observe(usage["input_tokens"] / window)

            def content() -> Json:
                made = [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
                answer = _in_parts({"role": "assistant", "content": text, "tool_calls": made}) | {
                    "finish_reason": reason
                }
                return {"input.messages": list(map(_in_parts, messages)), "output.messages": [answer]}

            tracing.add_content(span, content)

        yield finished
