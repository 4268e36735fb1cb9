"""Log lines that say whose work they are about."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from opentelemetry import trace

from perdure.telemetry import exceptions
from perdure.telemetry.redaction import redact

# The tenant, conversation and run that the current task works for.
subject: ContextVar[dict[str, str | None]] = ContextVar("subject")


class _Discreet(logging.Formatter):
    """Masks secrets. Unless `error_text` is set, an exception is given by its type and frames alone."""

    def __init__(self, error_text: bool = False) -> None:
        super().__init__()
        self._error_text = error_text

    def _message(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        return redact(message if self._error_text else exceptions.without_text(message, _quotable(record)))

    def _traceback(self, record: logging.LogRecord) -> str:
        if not record.exc_info or record.exc_info[1] is None:
            return ""
        if self._error_text:
            return redact(self.formatException(record.exc_info))
        return redact(exceptions.frames(record.exc_info[1]))


def _quotable(record: logging.LogRecord) -> list[BaseException]:
    """The exceptions that a line may quote: those that it was given, and the one that is being handled."""
    arguments = record.args.values() if isinstance(record.args, dict) else record.args or ()
    candidates = (record.msg, *arguments, record.exc_info[1] if record.exc_info else None, sys.exception())
    return [candidate for candidate in candidates if isinstance(candidate, BaseException)]


class Plain(_Discreet):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(filter(None, (self._message(record), self._traceback(record), record.stack_info)))


class Structured(_Discreet):
    """One JSON object on each line."""

    def format(self, record: logging.LogRecord) -> str:
        span = trace.get_current_span().get_span_context()
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._message(record),
            **subject.get({}),
            "trace_id": f"{span.trace_id:032x}" if span.is_valid else None,
            "span_id": f"{span.span_id:016x}" if span.is_valid else None,
            "exception": self._traceback(record),
        }
        return json.dumps({name: value for name, value in fields.items() if value}, ensure_ascii=False)
