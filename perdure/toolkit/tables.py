"""Reading workbooks and CSV files as tables."""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from perdure.formats.sheets import Rows, read_sheets
from perdure.spec.errors import Fault
from perdure.tools.context import ToolError

_NUMBER = {
    mark: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sum|[合总小]\s*计)\s*+[:：]?\s*", re.IGNORECASE)


@dataclass
class Table:
    """One sheet of a workbook, or a CSV file."""

    sheet: str
    """The sheet's name."""
    header_row: int
    """The number of the row that names the columns, counted from 1. Any rows above it are titles."""
    columns: list[str]
    """The columns' names."""
    rows: list[list[Any]]
    """The cells of each row below the header, without empty rows and rows that are labelled as totals."""
    total_rows: list[int]
    """The numbers of the rows that were left out as totals."""

    def totals(self) -> dict[str, float]:
        """The sum of each column that holds only numbers.

        The decimal mark is a point or a comma, whichever makes more columns numeric.
        """
        return max(self._totals("."), self._totals(","), key=len)

    def _totals(self, mark: str) -> dict[str, float]:
        found = {}
        for at, name in enumerate(self.columns):
            with suppress(ValueError):
                if cells := [_number(row[at], mark) for row in self.rows if at < len(row) and row[at] != ""]:
                    found[name] = math.fsum(cells)
        return found


def _number(cell: Any, mark: str) -> float:
    if type(cell) in (int, float):
        return float(cell)
    if not isinstance(cell, str) or not _NUMBER[mark].fullmatch(text := unicodedata.normalize("NFKC", cell).strip()):
        raise ValueError(cell)
    return float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(mark, "."))


def _adds_up(row: list[Any]) -> bool:
    label = next(cell for cell in row if cell != "")
    return isinstance(label, str) and bool(_TOTAL.fullmatch(label))


def read_tables(name: str, data: bytes) -> list[Table]:
    """Reads a workbook or a CSV file, for use in your own tools. `name` is the file's name.

    Sheets with nothing in them are left out. Raises `ToolError` if the file cannot be read, or is too large.
    """
    try:
        sheets = read_sheets(name, data)
    except Fault as error:
        raise ToolError("unreadable_file", f"{name} cannot be read: {error}") from None
    return [table for sheet, rows in sheets.items() if (table := _table(sheet, rows))]


def _table(sheet: str, rows: Rows) -> Table | None:
    sized = [(number, row, size) for number, row in rows if (size := len(row) - row.count(""))]
    widest = max((size for _, _, size in sized), default=0)
    at = next((at for at, (_, _, size) in enumerate(sized) if size * 2 > widest), None)
    if at is None:
        return None
    (number, header, _), *body = sized[at:]
    sums = {number for number, row, _ in body if _adds_up(row)}
    data = [row for number, row, _ in body if number not in sums]
    return Table(sheet, number, [str(cell).strip() for cell in header], data, sorted(sums))
