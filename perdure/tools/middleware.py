"""Hooks around a role's model calls and tool calls."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from perdure.spec.errors import Fault
from perdure.spec.values import Json
from perdure.tools.context import ToolError

log = logging.getLogger(__name__)

C = TypeVar("C")
R = TypeVar("R")


@dataclass(kw_only=True)
class _Call:
    tenant: str
    user: str | None
    role: str
    metadata: Json


@dataclass(kw_only=True)
class ModelCall(_Call):
    # As an OpenAI-compatible server takes them.
    messages: list[Json]


@dataclass
class ModelReply:
    text: str
    # Each has `name`, and `arguments` as JSON text.
    calls: list[Any] = field(default_factory=list)


@dataclass(kw_only=True)
class ToolCall(_Call):
    name: str
    arguments: Json


class Middleware:
    """Override either hook. It may change the call or what comes back, answer by itself, or raise `ToolError`."""

    # A reply is held back until the `model` hook has seen it, unless this says that the hook never changes one.
    streams = False

    async def model(self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[ModelReply]]) -> ModelReply:
        return await proceed(call)

    async def tool(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Json]]) -> Json:
        """`proceed` checks, seeks approval and runs the tool. It gives `status`, and `data` or `error`."""
        return await proceed(call)

    @property
    def holds_replies(self) -> bool:
        return not self.streams and type(self).model is not Middleware.model


async def through(chain: Sequence[Middleware], hook: str, call: C, last: Callable[[C], Awaitable[R]], gives: type) -> R:
    """The first is outermost. One that fails is never skipped, since it may be a guard."""
    if not chain:
        return await last(call)
    name = type(chain[0]).__name__
    try:
        result: R = await getattr(chain[0], hook)(call, lambda inner: through(chain[1:], hook, inner, last, gives))
        if not isinstance(result, gives):
            raise TypeError(f"the hook returned {type(result).__name__}")
        return result
    except ToolError as error:
        raise Fault(error.code, error.message) from None
    except Fault:
        raise
    except Exception as error:
        log.exception("The middleware %s failed", name)
        raise Fault(
            "middleware_failed", f"{name} raised {type(error).__name__}; the worker's log has the details."
        ) from None
