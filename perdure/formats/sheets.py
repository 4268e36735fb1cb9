"""The cells of workbooks and CSV files."""

import io
from collections.abc import Iterator
from typing import Any
from zipfile import BadZipFile

from perdure.formats.archives import check_expansion
from perdure.formats.isolation import run_isolated
from perdure.formats.rows import csv_rows
from perdure.formats.text import decode_text
from perdure.spec.errors import Fault

MAX_ROWS = 2_000_000
MAX_CELLS = 25_000_000
MAX_SECONDS = 60
# A sheet is read as the rectangle around its cells.
ADVICE = "Delete any stray cell far from the rest of its sheet, or split the file."

# The rows that hold anything, each with its number.
Rows = list[tuple[int, list[Any]]]


def read_sheets(name: str, data: bytes) -> dict[str, Rows]:
    """By each sheet's name. A CSV file is one sheet that has none."""
    if name.lower().endswith((".csv", ".tsv")):
        return {"": run_isolated(csv_sheet, data, seconds=MAX_SECONDS, advice="Split it.")}
    return run_isolated(_read_workbook, data, seconds=MAX_SECONDS, advice=ADVICE)


def _check_extent(rows: int, cells: int) -> None:
    if rows > MAX_ROWS:
        raise Fault("too_large", f"The file has over {MAX_ROWS:,} rows. Split it.")
    if cells > MAX_CELLS:
        raise Fault("too_large", f"The file's rows span over {MAX_CELLS:,} cells. {ADVICE}")


def csv_sheet(data: bytes) -> Rows:
    rows = csv_rows(decode_text(data))
    _check_extent(len(rows), len(rows) * max((len(row) for _, row in rows), default=0))
    return rows


def _read_workbook(data: bytes) -> dict[str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets: dict[str, Rows] = {}
    rows = cells = 0
    try:
        check_expansion(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            sheets[name] = []
            for number, row in _filled_rows(book.get_sheet_by_name(name, load_merged_cells=False)):
                rows += 1
                cells += len(row)
                _check_extent(rows, cells)
                sheets[name].append((number, row))
    except (CalamineError, BadZipFile) as error:
        advice = f". {ADVICE}" if "limit exceeded" in str(error) else ""
        raise Fault("unreadable_document", f"{error}{advice}") from None
    return sheets


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Each begins at column A. The empty rows above the first cell are never made."""
    top, left = sheet.start or (0, 0)
    for number, row in enumerate(sheet.to_python(skip_empty_area=True), top + 1):
        if row.count("") < len(row):
            yield number, [""] * left + row
