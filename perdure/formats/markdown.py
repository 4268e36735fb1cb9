"""Tables and records written as Markdown, the one form that documents are cut from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from perdure.spec.templates.language import as_text


def table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def table(rows: Sequence[Sequence[str]]) -> str:
    width = max(map(len, rows), default=0)
    padded = [table_row([*row, *[""] * (width - len(row))]) for row in rows]
    return "\n".join([padded[0], table_row(["---"] * width), *padded[1:]]) if rows else ""


def _fields(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _fields(item, name)
    elif text := " ".join((", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)).split()):
        yield f"{name}: {text}" if name else text


def records(values: Iterable[Any]) -> list[str]:
    """Each record as lines of `field: value`."""
    return ["\n".join(_fields(value)) for value in values]
