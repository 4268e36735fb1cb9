"""Importing an app's tools.py, or its tools/ package."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

from pydantic import BaseModel, TypeAdapter

from perdure import plugins
from perdure.runtime import app_modules
from perdure.runtime.app_modules import top_name
from perdure.runtime.findings import BadApp, Finding
from perdure.runtime.unregistered import entry_file, unimported_hooks
from perdure.tools.define import BadTool, Tool
from perdure.tools.hooks import Hook
from perdure.tools.middleware import Middleware
from perdure.tools.personal_data import Redaction
from perdure.tools.toolbox import Toolbox

# A test cannot have patched these before they were loaded, unlike the modules that it imported itself.
IMPORTED_BY_PERDURE: WeakSet[ModuleType] = WeakSet()


def load_tools(folder: Path, keep: Collection[str] = ()) -> tuple[Toolbox, list[Finding]]:
    """The app's tools, and warnings. `keep` names top-level modules to use as they are already imported."""
    toolbox = Toolbox(middleware={"redact": Redaction(), **plugins.offered("middleware")})
    modules = toolbox.loop.prepare(lambda: _import_afresh(folder, keep)) if entry_file(folder) else {}
    namespace = vars(modules["tools"]) if modules else {}
    toolbox.hooks = _hooks(namespace, modules.values())
    for name, value in namespace.items():
        for item in _items(value):
            if isinstance(item, Tool) and toolbox.tools.setdefault(item.spec.name, item) is not item:
                cause = f"There is already a tool named {item.spec.name!r}."
                raise BadApp(Finding(*place_of(item, folder), cause, "Rename this one."))
        if isinstance(value, Middleware):
            toolbox.middleware[name] = value
        elif isinstance(value, type) and issubclass(value, BaseModel) and value is not BaseModel:
            toolbox.models[name] = TypeAdapter(value)
    # The app's own tool wins over a plugin's of the same name.
    added = {tool.spec.name: tool for plugin in plugins.working() for tool in plugin.tools if isinstance(tool, Tool)}
    toolbox.tools = added | toolbox.tools
    return toolbox, list(unimported_hooks(folder, modules))


def _items(value: object) -> Iterable[object]:
    return value if isinstance(value, list | tuple) else [value]


def _hooks(namespace: dict[str, object], modules: Iterable[ModuleType]) -> list[Hook]:
    """Those that only other modules hold come first, as their imports did. Then come the tools module's own."""

    def held_in(names: dict[str, object]) -> list[Hook]:
        return [item for value in names.values() for item in _items(value) if isinstance(item, Hook)]

    own = held_in(namespace)
    others = [hook for module in modules for hook in held_in(vars(module)) if hook not in own]
    return list({id(hook): hook for hook in (*others, *own)}.values())


def place_of(tool: Tool, folder: Path) -> tuple[Path, int]:
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    return (Path(code.co_filename), code.co_firstlineno) if code else (folder / "tools.py", 1)


def _import_afresh(folder: Path, keep: Collection[str]) -> dict[str, ModuleType]:
    """`tools`, and the app's modules that it imports. They are forgotten first, so that a reload sees every edit."""
    for name in app_modules.clashing_with(folder):
        if top_name(name) not in keep:
            del sys.modules[name]
    before = set(sys.modules)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    # Cached bytecode is dated to the second, and so could hide a quick second edit.
    wrote = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        tools = importlib.import_module("tools")
    except (Exception, SystemExit) as error:
        raise BadApp(explain(error, folder, "Importing the tools failed")) from None
    finally:
        sys.dont_write_bytecode = wrote
    own = app_modules.imported_from(folder)
    fresh = own.keys() - before
    IMPORTED_BY_PERDURE.update(own[name] for name in fresh)
    # Of the modules that were kept, some may be no part of the app, such as its tests.
    used = app_modules.reached_from({"tools", *map(top_name, fresh)}, own) if keep else set(map(top_name, own))
    return {name: module for name, module in own.items() if top_name(name) in used} | {"tools": tools}


def explain(error: BaseException, folder: Path, lead: str) -> Finding:
    """Places an exception at the last line of the app's own code that it passed through."""
    places = [(Path(frame.filename), frame.lineno or 1) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((Path(error.filename), error.lineno or 1))
    own = [place for place in places if place[0].is_relative_to(folder) and "site-packages" not in place[0].parts]
    file, line = own[-1] if own else (folder / "tools.py", 1)
    if isinstance(error, BadTool):
        return Finding(file, line, error.cause, error.fix)
    return Finding(file, line, f"{lead}: {type(error).__name__}: {error}", "Correct the code at this line.")
