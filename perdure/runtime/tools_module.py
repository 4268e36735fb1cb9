"""Importing an app's tools.py, or its tools/ package."""

import importlib
import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel, TypeAdapter

from perdure import plugins
from perdure.runtime.findings import BadApp, Finding
from perdure.tools.define import BadTool, Tool
from perdure.tools.hooks import Hook
from perdure.tools.middleware import Middleware
from perdure.tools.personal_data import Redaction
from perdure.tools.toolbox import Toolbox


def load_tools(folder: Path) -> Toolbox:
    toolbox = Toolbox(middleware={"redact": Redaction(), **plugins.offered("middleware")})
    has_code = (folder / "tools.py").is_file() or (folder / "tools" / "__init__.py").is_file()
    for name, value in vars(toolbox.loop.prepare(lambda: _import_afresh(folder))).items() if has_code else ():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Tool) and toolbox.tools.setdefault(item.spec.name, item) is not item:
                cause = f"There is already a tool named {item.spec.name!r}."
                raise BadApp(Finding(*place_of(item, folder), cause, "Rename this one."))
        if isinstance(value, Hook):
            toolbox.hooks.append(value)
        elif isinstance(value, Middleware):
            toolbox.middleware[name] = value
        elif isinstance(value, type) and issubclass(value, BaseModel) and value is not BaseModel:
            toolbox.models[name] = TypeAdapter(value)
    # The app's own tool wins over a plugin's of the same name.
    added = {tool.spec.name: tool for plugin in plugins.working() for tool in plugin.tools if isinstance(tool, Tool)}
    toolbox.tools = added | toolbox.tools
    return toolbox


def place_of(tool: Tool, folder: Path) -> tuple[Path, int]:
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    return (Path(code.co_filename), code.co_firstlineno) if code else (folder / "tools.py", 1)


def _import_afresh(folder: Path) -> ModuleType:
    """Forgets the app's own modules first, so that a reload sees every edit."""
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "/")
        if top == "tools" or (top != "perdure" and (file == folder / f"{top}.py" or folder / top in file.parents)):
            del sys.modules[name]
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    # Cached bytecode is dated to the second, and so could hide a quick second edit.
    wrote = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        return importlib.import_module("tools")
    except (Exception, SystemExit) as error:
        raise BadApp(explain(error, folder, "Importing the tools failed")) from None
    finally:
        sys.dont_write_bytecode = wrote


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
