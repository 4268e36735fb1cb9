"""Reading workbooks and CSV files as tables."""

import math
import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from perdure.formats.grids import SAMPLE_ROWS, Grid, Header, Merge, find_header
from perdure.formats.sheets import RECALCULATE, Sheet, plain_text, read_sheets
from perdure.spec.errors import Fault
from perdure.spec.values import preview
from perdure.toolkit.table_numbers import Numbers, read_numbers
from perdure.toolkit.total_rows import find_total_rows
from perdure.tools.context import ToolError

_CUT_NUMBER = re.compile(r"\W*\d{1,3},\d{3}(\.\d+)?\W*|\W*\d+,\d\d\W*")


@dataclass
class Table:
    """One sheet of a workbook, or a CSV file."""

    sheet: str
    """The sheet's name."""
    header_row: int
    """The number of the last row that names the columns, counted from 1. The data begins below it."""
    columns: list[str]
    """The columns' names. A header of several rows gives names such as `2026 Units`."""
    rows: list[list[Any]]
    """The cells of each row below the header, without empty rows, totals, notes and repeats of the header."""
    total_rows: list[int]
    """The numbers of the rows that were left out as totals or subtotals."""
    note_rows: list[int] = field(default_factory=list)
    """The numbers of the rows that were left out as notes below the table, or as repeats of its header."""
    unsummed: dict[str, str] = field(default_factory=dict)
    """Each column of numbers that has no total, with the reason."""
    _decimal_marks: dict[int, str] = field(default_factory=dict, repr=False)

    def totals(self) -> dict[str, float]:
        """The sum of each column of numbers.

        A number may have a currency, a percent sign or brackets. Empty cells, and such as `n/a`, count for nothing.
        A column whose sum would be a guess is in `unsummed` instead.
        """
        found = {}
        for at, name in enumerate(self.columns):
            key = name or _column_letters(at)
            column = (
                None if key in self.unsummed else _Column.of(_cells(self.rows, at), self._decimal_marks.get(at, ".,"))
            )
            if column and not column.numbers.others:
                found[key] = math.fsum(filter(None, column.numbers.values))
        return found


def read_tables(name: str, data: bytes, decimal: Literal[".", ","] | None = None) -> list[Table]:
    """Reads a workbook or a CSV file, for use in your own tools. `name` is the file's name.

    `decimal` is the decimal mark of numbers that are stored as text. Left out, it is learned from the file.

    Sheets with nothing in them are left out. Raises `ToolError` if the file cannot be read, or is too large.
    """
    if decimal not in (".", ",", None):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    try:
        sheets = read_sheets(name, data)
    except Fault as error:
        raise ToolError("unreadable_file", f"{name} cannot be read: {error}") from None
    return [_table(sheet, decimal) for sheet in sheets if sheet.rows]


def _cells(rows: list[list[Any]], at: int) -> list[Any]:
    return [row[at] if at < len(row) else "" for row in rows]


def _merges(sheet: Sheet) -> list[Merge]:
    """With rows counted as in `sheet.rows`."""
    places = [number - 1 for number, _ in sheet.rows] if sheet.merges else []
    return [m._replace(top=bisect_left(places, m.top), bottom=bisect_left(places, m.bottom)) for m in sheet.merges]


def _header(sheet: Sheet) -> Header:
    top = [[plain_text(cell) for cell in row] for _, row in sheet.rows[:SAMPLE_ROWS]]
    grid = Grid.padded(top, _merges(sheet))
    used = [at for at, column in enumerate(zip(*grid.rows, strict=True)) if any(column)] or [0]
    found = find_header(grid.cut(range(len(top)), used))
    names = dict(zip(used, found.names, strict=True))
    return found._replace(names=[names.get(at, "") for at in range(len(grid.rows[0]))])


def _column_letters(at: int) -> str:
    return (_column_letters(at // 26 - 1) if at >= 26 else "") + chr(ord("A") + at % 26)


def _distinct(names: list[str]) -> list[str]:
    """A name that comes again gets a number, as in pandas, so that no total hides another."""
    seen = Counter[str]()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return distinct


def _fill_labels(sheet: Sheet, first: int) -> None:
    """A label that is merged over several rows holds for each. A number counts once."""
    for top, left, bottom, _ in _merges(sheet):
        label = sheet.rows[top][1][left : left + 1] if first <= top < bottom else []
        if label and isinstance(label[0], str) and read_numbers(label, ".").others:
            for _, row in sheet.rows[top + 1 : bottom]:
                row[left : left + 1] = label


def _notes(rows: list[list[Any]], header: list[list[Any]], width: int) -> set[int]:
    """The positions of repeats of the header, and of lone sentences below a table whose rows are fuller."""
    names = [row for row in header if read_numbers(row, ".").others]
    found = {at for at, row in enumerate(rows) if row in names}
    end = len(rows)
    while end and isinstance(first := rows[end - 1][0], str) and " " in first and not any(rows[end - 1][1:]):
        end -= 1
    is_full = all(len(row) - row.count("") > 1 for row in rows[: min(end, SAMPLE_ROWS)])
    return found | set(range(end, len(rows))) if end and width > 1 and is_full else found


@dataclass
class _Column:
    cells: list[Any]
    # By each decimal mark that reads it as well as the other does.
    readings: dict[str, Numbers]

    @classmethod
    def of(cls, cells: list[Any], marks: str) -> "_Column | None":
        """None unless at least half of its values are numbers."""
        sample = [cell for cell in cells[:1000] if cell != ""]
        misses = {mark: len(read_numbers(sample, mark).others) for mark in marks}
        if 2 * min(misses.values()) > len(sample):
            return None
        marks = "".join(mark for mark in marks if misses[mark] == min(misses.values()))
        first = read_numbers(cells, marks[0])
        has_marks = len(marks) > 1 and any(isinstance(cell, str) and ("." in cell or "," in cell) for cell in cells)
        readings = {mark: read_numbers(cells, mark) if has_marks and mark != marks[0] else first for mark in marks}
        least = min(len(numbers.others) for numbers in readings.values())
        best = {mark: numbers for mark, numbers in readings.items() if len(numbers.others) == least}
        return cls(cells, best) if any(value is not None for value in next(iter(best.values())).values) else None

    @property
    def numbers(self) -> Numbers:
        return next(iter(self.readings.values()))


def _numeric_columns(rows: list[list[Any]], width: int, sheet: Sheet, decimal: str | None) -> dict[int, _Column]:
    found = (_Column.of(_cells(rows, at), decimal or ".,") for at in range(width))
    columns = {at: column for at, column in enumerate(found) if column}
    # A column such as 1.200 can be read both ways. Another may settle it, and so does a comma between the cells.
    # Dates and clause numbers also have points, so only a column that is all numbers is evidence.
    proven = {
        mark
        for column in columns.values()
        for mark in column.readings
        if len(column.readings) == 1 and 10 * len(column.numbers.others) <= max(10, len(rows))
    }
    proven = proven or ({"."} if sheet.separator == "," else set())
    for column in columns.values():
        units = set(column.numbers.units.values())
        marks = proven or ({"."} if units and units <= {"$", "£", "¥", "₹", "元"} else set())
        if len(column.readings) > 1 and len(marks) == 1:
            column.readings = {mark: column.readings[mark] for mark in marks}
    return columns


def _obstacle(column: _Column, kept: list[int], row_numbers: list[int]) -> str | None:
    """Why these rows of the column cannot be added."""

    def named(at: int) -> str:
        return f"Row {row_numbers[at]} has {preview(plain_text(column.cells[at]), 40)!r}"

    numbers, *others = column.readings.values()
    included = set(kept)
    if (odd := next((at for at in numbers.others if at in included), None)) is not None:
        return f"{named(odd)}, which is no number, or is not written like the others."
    for other in others:
        if (odd := next((at for at in kept if numbers.values[at] != other.values[at]), None)) is not None:
            return f"{named(odd)}, whose mark may set off thousands or decimals. Save the file as a workbook."
    sides = {numbers.sides.get(at) for at in kept if numbers.values[at]} if numbers.sides else set()
    if len(sides) > 1:
        odd = next(at for at in kept if at in numbers.sides)
        return f"{named(odd)}, and whether CR or DR is negative depends on the account. Use a minus sign instead."
    units = {unit for at, unit in numbers.units.items() if at in included}
    if len(units) > 1:
        return f"It mixes {' and '.join(sorted(units))}."
    if units == {"%"} and any(numbers.values[at] and at not in numbers.units for at in kept):
        return "Only some of its numbers are percentages."
    return None


def _table(sheet: Sheet, decimal: str | None) -> Table:
    header = _header(sheet)
    _fill_labels(sheet, header.end)
    below = sheet.rows[header.end :]
    width = max(len(header.names), max((len(row) for _, row in below), default=0))
    names = _distinct(header.names + [""] * (width - len(header.names)))
    if header.start == header.end:
        names = [_column_letters(at) for at in range(width)]
    notes = _notes([row for _, row in below], [row for _, row in sheet.rows[header.start : header.end]], width)
    row_numbers = [number for at, (number, _) in enumerate(below) if at not in notes]
    rows = [row for at, (_, row) in enumerate(below) if at not in notes]
    columns = _numeric_columns(rows, width, sheet, decimal)
    totals = find_total_rows(rows, {at: column.numbers.values for at, column in columns.items()})
    kept = [at for at in range(len(rows)) if at not in totals.found]
    table = Table(
        sheet.name,
        sheet.rows[header.end - 1][0] if header.end else 0,
        names,
        [rows[at] for at in kept],
        [row_numbers[at] for at in sorted(totals.found)],
        [below[at][0] for at in sorted(notes)],
    )
    obstacles = _uncomputed(sheet, table, width)
    doubts = totals.doubts | (_split_numbers(rows, names) if sheet.separator == "," else {})
    for at, column in columns.items():
        if obstacle := _obstacle(column, kept, row_numbers):
            obstacles.setdefault(at, obstacle)
        for row, doubt in doubts.items():
            if column.numbers.values[row] is not None:
                obstacles.setdefault(at, f"Row {row_numbers[row]} {doubt}")
    unsummed = {names[at] or _column_letters(at): cause for at, cause in obstacles.items()}
    marks = {at: next(iter(column.readings)) for at, column in columns.items()}
    return replace(table, unsummed=unsummed, _decimal_marks=marks)


def _split_numbers(rows: list[list[Any]], names: list[str]) -> dict[int, str]:
    """The first row that is longer than the header because an unquoted comma cut a number in two."""
    named = max((at + 1 for at, name in enumerate(names) if name), default=0)
    longer = [at for at, row in enumerate(rows) if any(row[named:])] if named < len(names) else []
    for at in longer if len(longer) < len(rows) else ():
        if any(_CUT_NUMBER.fullmatch(f"{first},{second}") for first, second in pairwise(rows[at])):
            return {at: "has more cells than the header. Put quotes around a number that has a comma."}
    return {}


def _uncomputed(sheet: Sheet, table: Table, width: int) -> dict[int, str]:
    """By its column, the first formula among the data that has no saved value."""
    columns = {_column_letters(at): at for at in range(width)}
    set_aside = {*table.total_rows, *table.note_rows}
    found: dict[int, str] = {}
    for place in sheet.uncomputed:
        letters = re.sub(r"\d", "", place)
        row = int(place[len(letters) :])
        if letters in columns and table.header_row < row <= sheet.rows[-1][0] and row not in set_aside:
            found.setdefault(columns[letters], f"No value is saved for the formula in {place}. {RECALCULATE}")
    return found
