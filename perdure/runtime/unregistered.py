"""Why a tool, model or hook that the app's code defines did not reach the app."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from perdure.runtime.app_modules import module_name, source_files, syntax_of
from perdure.runtime.findings import Finding
from perdure.spec.check.problems import Problem
from perdure.tools.toolbox import Toolbox

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_PACKAGE = "tools/__init__.py"


def entry_file(folder: Path) -> str | None:
    """The file that `import tools` runs."""
    return next((name for name in (_PACKAGE, "tools.py") if (folder / name).is_file()), None)


def explained(problem: Problem, folder: Path, toolbox: Toolbox) -> Problem:
    """An unknown name's problem with its real cause, where the app's source shows one."""
    if problem.missing is None:
        return problem
    kind, name = problem.missing
    for file, statement in _definitions(folder, kind, name):
        if reason := _reason(folder, file, statement, name, toolbox):
            return replace(problem, cause=f"{problem.cause} {reason[0]}", fix=reason[1])
    if kind == "tool" and not toolbox.tools and entry_file(folder) is None:
        fix = "The app has no tools.py. Add one beside app.yaml, with a function of that name under @tool."
        return replace(problem, fix=fix)
    return problem


def _definitions(folder: Path, kind: str, name: str) -> list[tuple[Path, ast.stmt]]:
    """Likeliest first, since a backend often has a plain function of the same name as its tool."""
    shapes = {"tool": _Function | ast.Assign, "middleware": ast.Assign, "Pydantic model": ast.ClassDef}
    if kind not in shapes:
        return []
    found = [
        (file, statement)
        for file in source_files(folder)
        for statement in syntax_of(file).body
        if isinstance(statement, shapes[kind]) and name in _names_bound(statement)
    ]
    return sorted(found, key=lambda each: ("tool" not in _decorators(each[1]), "tools" not in each[0].stem))


def _names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    return [getattr(statement, "name", "")]


def _decorators(statement: ast.stmt) -> list[str]:
    """Outermost first. `@perdure.tool(...)` gives "tool"."""
    written = map(ast.unparse, getattr(statement, "decorator_list", ()))
    return [text.partition("(")[0].rpartition(".")[2] for text in written]


def _reason(folder: Path, file: Path, statement: ast.stmt, name: str, toolbox: Toolbox) -> tuple[str, str] | None:
    """A cause and its fix."""
    entry = entry_file(folder)
    shown = file.relative_to(folder).as_posix()
    place = f"line {statement.lineno} of {shown}"
    if isinstance(statement, _Function):
        decorators = _decorators(statement)
        for registered, tool in toolbox.tools.items():
            if getattr(tool.function, "__name__", None) == name:
                return f"The tool on {place} is named {registered!r}.", f"Write {registered!r}."
        if "tool" not in decorators:
            return f"The function on {place} has no @tool.", "Put @tool above it."
        if decorators[0] != "tool":
            return f"On {place}, a decorator above @tool hides the tool.", "Put @tool first."
    if shown == entry:
        return None
    if shown == "tools.py":
        return "The tools/ package hides tools.py, which defines it.", "Keep one of the two."
    line = f"`from {module_name(file, folder)} import {name}`"
    if entry:
        return f"It is defined on {place}, but {entry} does not import it.", f"Add {line} to {entry}."
    if shown.startswith("tools/"):
        return f"It is defined on {place}, but tools/ has no __init__.py.", f"Add {_PACKAGE}, with {line}."
    return f"It is defined on {place}, but the app has no tools.py.", f"Add tools.py, with {line}."


def unimported_hooks(folder: Path, imported: Collection[str]) -> Iterator[Finding]:
    """Warns of each hook in a module that is not among the `imported` ones."""
    for file in source_files(folder):
        module = module_name(file, folder)
        if module in imported:
            continue
        for statement in syntax_of(file).body:
            if {"on_startup", "on_shutdown"}.intersection(_decorators(statement)):
                cause = "This hook never runs, because the app's tools do not import its module."
                entry = entry_file(folder) or (_PACKAGE if (folder / "tools").is_dir() else "tools.py")
                fix = f"Have {entry} `import {module}`, itself or through a module that it imports."
                yield Finding(file, statement.lineno, cause, fix, warning=True)
