"""Reading workbooks and CSV files as tables."""

import io
import math
import re
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

from perdure.formats.documents import check_expansion
from perdure.formats.rows import csv_rows
from perdure.formats.text import decode_text
from perdure.spec.errors import Fault
from perdure.tools.context import ToolError


@dataclass
class Table:
    sheet: str
    # Counted from 1. Any rows above it are titles.
    header_row: int
    columns: list[str]
    # Without those that are empty.
    rows: list[list[Any]]

    def totals(self) -> dict[str, float]:
        """Of each column that holds only numbers."""
        found = {}
        for at, name in enumerate(self.columns):
            cells = [row[at] for row in self.rows if at < len(row) and row[at] != ""]
            if cells and all(map(_is_number, cells)):
                found[name] = math.fsum(map(float, cells))
        return found


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float) or (isinstance(cell, str) and bool(re.fullmatch(r"[+-]?\d+(\.\d+)?", cell)))


def read_tables(name: str, data: bytes) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets: dict[str, list[tuple[int, list[Any]]]]
    try:
        if name.lower().endswith((".csv", ".tsv")):
            sheets = {"": csv_rows(decode_text(data))}
        else:
            check_expansion(data)
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            cells = {
                sheet: book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
                for sheet in book.sheet_names
            }
            sheets = {sheet: list(enumerate(rows, 1)) for sheet, rows in cells.items()}
    except (Fault, CalamineError, BadZipFile) as error:
        raise ToolError("unreadable_file", f"{name} cannot be read: {error}") from None
    return [table for sheet, rows in sheets.items() if (table := _table(sheet, rows))]


def _table(sheet: str, rows: list[tuple[int, list[Any]]]) -> Table | None:
    sized = [(number, row, size) for number, row in rows if (size := len(row) - row.count(""))]
    widest = max((size for _, _, size in sized), default=0)
    at = next((at for at, (_, _, size) in enumerate(sized) if size * 2 > widest), None)
    if at is None:
        return None
    return Table(
        sheet, sized[at][0], [str(cell).strip() for cell in sized[at][1]], [row for _, row, _ in sized[at + 1 :]]
    )
