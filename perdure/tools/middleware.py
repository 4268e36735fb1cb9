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
    """The tenant that the work is for."""
    user: str | None
    """The end user that the work is for, if there is one."""
    role: str
    """The name of the role that makes the call."""
    metadata: Json
    """The `metadata` of the message or run."""


@dataclass(kw_only=True)
class ModelCall(_Call):
    """A request that is about to go to a model, as `Middleware.model` is given it."""

    messages: list[Json]
    """The prompt, as the `messages` of an OpenAI chat completion."""


@dataclass
class ModelReply:
    """A model's answer, as `Middleware.model` returns it."""

    text: str
    """What the model said."""
    calls: list[Any] = field(default_factory=list)
    """The tool calls that it asked for. Each has `name`, and `arguments` as JSON text."""


@dataclass(kw_only=True)
class ToolCall(_Call):
    """A tool call that is about to be checked and made, as `Middleware.tool` is given it."""

    name: str
    """The tool's name."""
    arguments: Json
    """The arguments, which have not been validated yet."""


class Middleware:
    """Hooks around a role's model calls and tool calls.

    Subclass it, override either hook, and put an instance in tools.py under the name that the role's `middleware`
    lists. A hook may change the call or what comes back, answer by itself, or raise `ToolError`.
    """

    streams = False
    """Set it to true if the `model` hook never changes a reply. Otherwise a reply is held back until the hook has seen
    it.
    """

    async def model(self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[ModelReply]]) -> ModelReply:
        """Runs around each model call. `proceed` runs the later hooks, and then asks the model."""
        return await proceed(call)

    async def tool(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Json]]) -> Json:
        """Runs around each tool call, and again when the call wakes from a review.

        `proceed` checks the call, seeks approval and runs the tool. It gives `status`, and `data` or `error`.
        """
        return await proceed(call)

    @property
    def holds_replies(self) -> bool:
        """Whether replies wait for the `model` hook, and so are not streamed."""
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
