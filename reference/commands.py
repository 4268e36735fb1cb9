"""Every command of `perdure`, with its arguments."""

import inspect
from collections.abc import Iterator

import docstring_parser
from cyclopts import App, Argument

from perdure.cli import cli
from reference.markdown import document, link, table

INTRODUCTION = """
`perdure COMMAND --help` prints the same text. In a checkout, `./run COMMAND` does the same as `perdure COMMAND`.
An option with a variable takes its value from the environment when it is not given.
"""


def commands(app: App = cli, name: str = "perdure") -> Iterator[tuple[str, App]]:
    """Each command that can be run, with the words that call it."""
    if app.default_command:
        yield name, app
    for word in sorted(app):
        if not word.startswith("-"):
            yield from commands(app[word], f"{name} {word}")


def arguments(command: App) -> list[Argument]:
    return [argument for argument in command.assemble_argument_collection(parse_docstring=True) if argument.show]


def _description(command: App) -> str:
    return (docstring_parser.parse(inspect.getdoc(command.default_command) or "").description or "").strip()


def _is_positional(argument: Argument) -> bool:
    return argument.field_info.kind is not inspect.Parameter.KEYWORD_ONLY


def _label(argument: Argument) -> str:
    word = argument.name.lstrip("-").upper()
    if _is_positional(argument):
        return f"{word}..." if argument.field_info.kind is inspect.Parameter.VAR_POSITIONAL else word
    return argument.name if argument.is_flag() else f"{argument.name} {word}"


def _usage(name: str, command: App) -> str:
    taken = arguments(command)
    words = [_label(each) if each.required else f"[{_label(each)}]" for each in taken if _is_positional(each)]
    options = [] if all(map(_is_positional, taken)) else ["[OPTIONS]"]
    return " ".join([name, *words, *options])


def _row(argument: Argument) -> list[str]:
    default = argument.field_info.default
    is_shown = default is not False and default not in (None, (), inspect.Parameter.empty)
    about = argument.parameter.help or ""
    if choices := argument.get_choices():
        about += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    for variable in argument.parameter.env_var or ():
        about += f" Variable: `{variable}`."
    return [f"`{_label(argument)}`", f"`{default}`" if is_shown else "", about]


def page() -> str:
    found = dict(commands())
    parts = [table(["Command", "Does"], ([link(name), _description(each)] for name, each in found.items()))]
    for name, command in found.items():
        parts += [f"## {name}", f"```text\n{_usage(name, command)}\n```", _description(command)]
        if arguments(command):
            parts.append(table(["Argument", "Default", "Description"], map(_row, arguments(command))))
    return document("Commands", INTRODUCTION, *parts)
