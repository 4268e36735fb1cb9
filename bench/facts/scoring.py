"""The three kinds of fact, and when a passage holds each of them whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from bench.facts.matching import contains, normalize, pattern

Row = list[str]

_RULE = re.compile(r"[\s|:-]*-[\s|:-]*")
# What pandas writes in a cell that was empty.
_FILLER = re.compile(r"nan|unnamed: \d+")


def _cells(line: str) -> Row:
    cells = [cell.strip() for cell in line.strip().removeprefix("|").split("|")]
    return ["" if _FILLER.fullmatch(cell) else cell for cell in cells]


def _is_rule(line: str) -> bool:
    return "|" in line and _RULE.fullmatch(line) is not None


def _table_rows(text: str) -> Iterator[tuple[list[Row], Row]]:
    """Each row of a table in pipes, after the rows above it."""
    above: list[Row] = []
    for line in text.split("\n"):
        if "|" not in line:
            above = []
        elif not _is_rule(line):
            yield above, _cells(line)
            above = [*above, _cells(line)]


def _column(rows: list[Row], at: int) -> str:
    return " ".join(row[at] for row in rows if at < len(row))


def _spanning(rows: list[Row], at: int) -> str:
    """As `_column`, where a merged header may be written only in the first of its cells."""
    return " ".join(next(filter(None, reversed(row[: at + 1])), "") for row in rows)


@dataclass(frozen=True)
class Sentence:
    """Words that must come in order with nothing between, such as a clause after its number."""

    text: str

    def is_in(self, text: str) -> bool:
        return contains(text, self.text)


@dataclass(frozen=True)
class Pair:
    """A label and its value."""

    label: str
    value: str

    def is_in(self, text: str) -> bool:
        label = pattern(self.label)
        value = pattern(self.value)
        on_one_line = rf"{label}[^\d\n]*?{value}"
        directly_after = rf"{label}\W*?{value}"
        as_fields = rf": *{label} *\n[^:\n]+:\W*?{value}"
        return any(re.search(form, text) for form in (on_one_line, directly_after, as_fields)) or self._heads_cell(text)

    def _heads_cell(self, text: str) -> bool:
        return any(
            contains(cell, self.value) and contains(_column(above[-1:], at), self.label)
            for above, row in _table_rows(text)
            for at, cell in enumerate(row)
        )


@dataclass(frozen=True)
class Cell:
    """A table's value, with its row's label and its column's headers from the top down."""

    row: str
    column: list[str]
    value: str
    # The row has empty cells, so the order of its values does not tell their columns.
    sparse: bool = False

    def is_in(self, text: str) -> bool:
        return self._in_pipes(text) or self._in_fields(text) or self._in_lines(text) or self._is_transposed(text)

    def _is_transposed(self, text: str) -> bool:
        """A chart has no rows and columns of its own, so each series may come as a row or as a line."""
        if len(self.column) > 1:
            return False
        series = self.column[0]
        as_line = rf"{pattern(series)}.*{pattern(self.row)}[ :=]*{pattern(self.value)}"
        return re.search(as_line, text) is not None or Cell(series, [self.row], self.value)._in_pipes(text)

    def _in_pipes(self, text: str) -> bool:
        *groups, header = self.column
        captions = text.partition("|")[0]
        for above, row in _table_rows(text):
            if not contains(" ".join(row), self.row):
                continue
            for at, cell in enumerate(row):
                if contains(cell, self.value) and contains(_column(above, at), header):
                    over = "\n".join([captions, _column(above, at), _spanning(above, at)])
                    if all(contains(over, group) for group in groups):
                        return True
        return False

    def _in_fields(self, text: str) -> bool:
        """As `header: value` after the row's label. A later field of that name belongs to another row."""
        *groups, header = self.column
        named_value = re.compile(rf"{pattern(header)}(?:[^|]*:)?[^\w|]*?{pattern(self.value)}")
        for label in re.finditer(pattern(self.row), text):
            before = text[: label.start()]
            for field in re.split("[;\n]", text[label.end() :]):
                if contains(field, header) and all(contains(f"{before}\n{field}", group) for group in groups):
                    if named_value.search(field):
                        return True
                    break
        return False

    def _in_lines(self, text: str) -> bool:
        """As a plain line under its headers. A row with the header above it in pipes is held to that column instead."""
        for label in re.finditer(pattern(self.row), text):
            start = text.rfind("\n", 0, label.start()) + 1
            above = text[:start]
            lines = (text[start : label.end()] + text[label.end() :].partition("\n")[0]).split("\n")
            table = "\n".join(takewhile(lambda line: "|" in line, reversed(above.splitlines())))
            if "|" in lines[0] and any(contains(table, header) for header in self.column):
                continue
            if not all(contains(above, header) for header in self.column):
                continue
            if any(self._is_aligned(above, line) if self.sparse else contains(line, self.value) for line in lines):
                return True
        return False

    def _is_aligned(self, above: str, line: str) -> bool:
        headers = [found for upper in above.split("\n") for found in re.finditer(pattern(self.column[-1]), upper)]
        values = re.finditer(pattern(self.value), line)
        return any(
            value.start() < header.end() and header.start() < value.end() for value in values for header in headers
        )


Fact = Sentence | Pair | Cell


def parse_fact(fields: dict[str, Any]) -> Fact:
    return (Sentence if "text" in fields else Pair if "label" in fields else Cell)(**fields)


def is_whole(fact: Fact, passages: Iterable[str]) -> bool:
    return any(fact.is_in(normalize(passage)) for passage in passages)
