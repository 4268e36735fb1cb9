"""Plugins: what installed packages add, through the entry point group `perdure.plugins`."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from perdure.spec.errors import Fault, suggest

log = logging.getLogger(__name__)

GROUP = "perdure.plugins"
_KINDS = ("middleware", "providers", "sandboxes", "parsers", "indexes")


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """What a package adds to Perdure. The package names it under the entry point group `perdure.plugins`."""

    tools: Sequence[Any] = ()
    """Tools that any role may list in its `tools`."""
    middleware: Mapping[str, Any] = field(default_factory=dict)
    """`Middleware` objects, by the name that a role's `middleware` uses."""
    providers: Mapping[str, Callable[[dict[str, Any]], AsyncIterator[dict[str, Any]]]] = field(default_factory=dict)
    """Stand-ins for a model server, by the name that a model's `provider` uses. Each is an async generator that takes
    the body of a chat completion and yields its chunks, both in OpenAI's format.
    """
    sandboxes: Mapping[str, Any] = field(default_factory=dict)
    """`Sandbox` objects, by the name that `PERDURE_SANDBOX` uses."""
    parsers: Mapping[str, Callable[[bytes], Sequence[str]]] = field(default_factory=dict)
    """Readers of documents, by file ending, such as ".eml". Each turns a file's bytes into the Markdown of
    each page.
    """
    indexes: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    """Functions that take an index's name and give an `Index`, by the name that `PERDURE_INDEX` uses."""


@cache
def installed() -> dict[str, Plugin | str]:
    """Each plugin by name or, if it could not be loaded, the reason."""
    found: dict[str, Plugin | str] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        try:
            plugin = point.load()
            if not isinstance(plugin, Plugin):
                raise TypeError(f"{point.value} is not a perdure.Plugin")
            for kind in _KINDS:
                others = (other for other in found.values() if isinstance(other, Plugin))
                if taken := {name for other in others for name in getattr(other, kind)} & getattr(plugin, kind).keys():
                    raise ValueError(f"another plugin already has {min(taken)!r} among its {kind}")
            found[point.name] = plugin
        except (Exception, SystemExit) as error:
            found[point.name] = f"{type(error).__name__}: {error}"
            log.warning("The plugin %s was not loaded: %s", point.name, found[point.name])
    return found


def working() -> list[Plugin]:
    return [plugin for plugin in installed().values() if isinstance(plugin, Plugin)]


def offered(kind: str) -> dict[str, Any]:
    return {name: part for plugin in working() for name, part in getattr(plugin, kind).items()}


def require(kind: str, name: str) -> Any:
    if name not in (parts := offered(kind)):
        raise Fault("plugin_missing", f"No working plugin has {name!r} among its {kind}. {suggest(name, parts)}")
    return parts[name]
