"""What a model's server says went wrong, and what that means for the request."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Literal

from perdure.llm.endpoints import Endpoint, Transient
from perdure.spec.errors import Fault
from perdure.spec.values import preview

_CODES = {401: "model_unauthorized", 403: "model_unauthorized", 404: "model_not_found"}
_FILTERED = re.compile(
    r"content[_ ](filter|policy|management policy|exists risk)|invalid_prompt|data_?inspection_?failed", re.IGNORECASE
)
_OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)|(prompt|input) is too long|maximum (model|prompt) length"
    r"|input token count|range of input length|too many (input )?tokens|input tokens exceed|request_too_large",
    re.IGNORECASE,
)
# How OpenAI, vLLM and DeepSeek; llama.cpp; Anthropic; and Gemini name the window that a prompt went past.
_WINDOW = re.compile(
    r"maximum context length is (\d+)|context size \((\d+)|> (\d+) maximum|tokens allowed \((\d+)", re.IGNORECASE
)


class ServerError(Exception):
    """An error as a server reported it. One that came within a stream has no status."""

    def __init__(self, status: int | None, body: object, retry_after: str | None = None) -> None:
        self.status = status
        self.retry_after = retry_after
        if isinstance(body, list) and body:  # Gemini wraps it in a list.
            body = body[0]
        if isinstance(body, dict) and body.get("error"):
            body = body["error"]
        fields = body if isinstance(body, dict) else {"message": body}
        self.message = str(fields.get("message") or body)
        self.labels = " ".join(str(fields[name]) for name in ("code", "type", "param") if fields.get(name))


class Rejected(Fault):
    """The server will not take the request as it is. `said` is all that it said about it."""

    def __init__(self, code: str, message: str, said: str) -> None:
        super().__init__(code, message)
        self.said = said


class Overflow(Fault):
    """The prompt does not fit. `window` is the model's true window, if its server named it."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__("prompt_too_long", message)
        self.window = window


class Declined(Fault):
    """The model, or a filter in front of it, will not deal with what was said."""

    def __init__(self, reason: Literal["refusal", "content_filter"], message: str) -> None:
        super().__init__("model_refused", message, reason=reason)


def explained(error: ServerError, endpoint: Endpoint) -> Fault:
    status = error.status
    key = endpoint.api_key
    # JSON may hold half of a character, which could not be stored.
    words = (error.message.replace(key, "[key]") if len(key) > 7 else error.message).encode(errors="replace").decode()
    did = f"answered {status}" if status else "reported an error"
    message = f"The server of model {endpoint.model} {did}: {preview(words, 300)}"
    said = f"{error.labels} {words[:5000]}"
    if status not in (*_CODES, 429):
        if _FILTERED.search(said):
            return Declined("content_filter", f"A content filter stopped the request. {message}")
        if status == 413 or _OVERFLOW.search(said):
            named = _WINDOW.search(said)
            return Overflow(message, int(named[named.lastindex or 1]) if named else None)
    if status is None or status in (408, 409, 429) or status >= 500:
        return Transient(message, _seconds(error.retry_after))
    return Rejected(_CODES.get(status, "model_refused"), message, said)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        if retry_after[0].isdigit():
            return float(retry_after)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
