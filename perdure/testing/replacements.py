"""Putting a test's function in the place of a tool."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

from perdure.runtime.loader import Loaded
from perdure.spec.errors import Fault, suggest
from perdure.spec.values import Json
from perdure.tools.context import ToolContext
from perdure.tools.define import Tool


@contextmanager
def tools_replaced(loaded: Loaded, functions: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    tools = dict(loaded.toolbox.tools)
    for name, function in functions.items():
        if name not in tools:
            raise Fault("bad_tool", f"The app has no tool {name!r} to replace. {suggest(name, tools)}")
        tools[name] = _replaced(tools[name], function)
    with mock.patch.object(loaded.toolbox, "tools", tools):
        yield


def harmless_undo(real: Tool) -> Tool | None:
    """An undo that does nothing, if the tool has one."""

    async def nothing(given: Json, ctx: ToolContext) -> None:
        return None

    return real.undo and replace(real.undo, function=nothing, invoke=nothing)


def _replaced(real: Tool, stand_in: Callable[..., Any]) -> Tool:
    """The real `undo` and `reconcile` would reach the real backend, so neither is kept."""
    function = stand_in.function if isinstance(stand_in, Tool) else stand_in
    signature = inspect.signature(function)
    contexts = [
        name
        for name, parameter in signature.parameters.items()
        if name == "ctx" or parameter.annotation in (ToolContext, "ToolContext")
    ]
    names = list(real.spec.parameters.get("properties", {}))
    try:
        signature.bind(**dict.fromkeys([*names, *contexts]))
    except TypeError as error:
        cause = f"The replacement of tool {real.spec.name!r} does not fit it: {error}."
        raise Fault("bad_tool", f"{cause} It is called with: {', '.join(names) or 'no arguments'}.") from None

    def invoke(values: Json, ctx: ToolContext) -> Any:
        return function(**values, **dict.fromkeys(contexts, ctx))

    own = stand_in if isinstance(stand_in, Tool) else None
    undo = (own and own.undo) or harmless_undo(real)
    return replace(real, function=function, invoke=invoke, undo=undo, reconcile=own and own.reconcile)
