"""Finding the function that does each kind of step."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.records import Record
from perdure.spec.data.steps import StepResult, WorkerKind
from perdure.spec.nodes import BaseNode

# A bare StepResult, such as a wait, is not recorded: the step is not over, and will run again from its start.
Handler = Callable[[StepContext], Awaitable[Record | StepResult]]
NodeHandler = TypeVar("NodeHandler", bound=Callable[[StepContext, Any], Awaitable[Record | StepResult]])


class StepKind(NamedTuple):
    handler: Handler
    worker: WorkerKind


_KINDS: dict[str, StepKind] = {}


def handles(kind: type[BaseNode]) -> Callable[[NodeHandler], NodeHandler]:
    """Marks a function of a step's context and its node, in a module of `engine.nodes`."""

    def register(function: NodeHandler) -> NodeHandler:
        _KINDS[kind.activity] = StepKind(lambda ctx: function(ctx, ctx.node), kind.worker)
        return function

    return register


@cache
def node_steps() -> dict[str, StepKind]:
    package = importlib.import_module("perdure.engine.nodes")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _KINDS
