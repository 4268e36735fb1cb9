"""A durable runtime for AI agents. An app's `tools.py` needs only the names exported here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perdure.spec.scalars import FileId
    from perdure.tools.context import ToolContext, ToolError
    from perdure.tools.define import Approval, Tool, tool
    from perdure.tools.hooks import AppContext, on_shutdown, on_startup

__all__ = ["AppContext", "Approval", "FileId", "Tool", "ToolContext", "ToolError", "on_shutdown", "on_startup", "tool"]

_HOMES = {
    "spec.scalars": ("FileId",),
    "tools.context": ("ToolContext", "ToolError"),
    "tools.define": ("Approval", "Tool", "tool"),
    "tools.hooks": ("AppContext", "on_shutdown", "on_startup"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `perdure --help` does not load pydantic.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"perdure.{module}"), name)
    raise AttributeError(f"module 'perdure' has no attribute {name!r}")
