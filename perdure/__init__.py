"""A durable runtime for AI agents. An app's `tools.py`, or a plugin, needs only the names exported here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perdure.embedded import EmbeddedApp as EmbeddedApp
    from perdure.embedded import start as start
    from perdure.plugins import Plugin as Plugin
    from perdure.rag.index.base import Index as Index
    from perdure.sandbox import Sandbox as Sandbox
    from perdure.sandbox import SandboxJob as SandboxJob
    from perdure.sandbox import SandboxResult as SandboxResult
    from perdure.spec.scalars import FileId as FileId
    from perdure.tools.context import ToolContext as ToolContext
    from perdure.tools.context import ToolError as ToolError
    from perdure.tools.define import Approval as Approval
    from perdure.tools.define import Tool as Tool
    from perdure.tools.define import tool as tool
    from perdure.tools.hooks import AppContext as AppContext
    from perdure.tools.hooks import on_shutdown as on_shutdown
    from perdure.tools.hooks import on_startup as on_startup
    from perdure.tools.middleware import Middleware as Middleware
    from perdure.tools.middleware import ModelCall as ModelCall
    from perdure.tools.middleware import ModelReply as ModelReply
    from perdure.tools.middleware import ToolCall as ToolCall
    from perdure.tools.pictures import Picture as Picture

_HOMES = {
    "embedded": ("EmbeddedApp", "start"),
    "plugins": ("Plugin",),
    "rag.index.base": ("Index",),
    "sandbox": ("Sandbox", "SandboxJob", "SandboxResult"),
    "spec.scalars": ("FileId",),
    "tools.context": ("ToolContext", "ToolError"),
    "tools.define": ("Approval", "Tool", "tool"),
    "tools.hooks": ("AppContext", "on_shutdown", "on_startup"),
    "tools.middleware": ("Middleware", "ModelCall", "ModelReply", "ToolCall"),
    "tools.pictures": ("Picture",),
}
globals()["__all__"] = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `perdure --help` does not load pydantic.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"perdure.{module}"), name)
    raise AttributeError(f"module 'perdure' has no attribute {name!r}")
