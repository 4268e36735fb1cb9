"""Calling an `undo` or `reconcile` function with the values that its parameters name."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from perdure.spec.values import Json
from perdure.tools.context import ToolContext


class Binding:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._hints = get_type_hints(function)
        parameters = inspect.signature(function).parameters
        self._contexts = [name for name in parameters if self._hints.get(name) is ToolContext or name == "ctx"]
        self._names = [name for name in parameters if name not in self._contexts]
        self.required = {name for name in self._names if parameters[name].default is inspect.Parameter.empty}

    def call(self, fields: Json, arguments: Json, result: Any, ctx: ToolContext) -> Any:
        offered = fields | {"arguments": arguments, "result": result}
        given = {name: self._typed(name, offered[name]) for name in self._names if name in offered}
        return self._function(**given, **dict.fromkeys(self._contexts, ctx))

    def _typed(self, name: str, value: Any) -> Any:
        """A stored result is plain JSON, and becomes again what the parameter's type says."""
        return (
            TypeAdapter(self._hints[name]).validate_python(value)
            if name in self._hints and value is not None
            else value
        )
