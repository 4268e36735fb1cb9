"""The stored values of workbooks and CSV files."""

import datetime
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from perdure.formats.archives import check_expansion
from perdure.formats.grids import Grid, Merge
from perdure.formats.isolation import run_isolated
from perdure.formats.rows import csv_rows, separator_of
from perdure.formats.text import decode_text
from perdure.spec.errors import Fault

if TYPE_CHECKING:
    from perdure.formats.packages import Package

MAX_ROWS = 2_000_000
MAX_CELLS = 25_000_000
MAX_SECONDS = 60
# A sheet is read as the rectangle around its cells.
ADVICE = "Delete any stray cell far from the rest of its sheet, or split the file."
RECALCULATE = "Open the file in a spreadsheet program, and save it."

# A cell's place, and the value that is saved for its formula.
_FORMULA = re.compile(
    rb"(<(?:\w+:)?c\s[^>]*>)\s*<(?:\w+:)?f\b[^>]*+(?:(?<=/)>|>[^<]*<[^>]*>)\s*(<(?:\w+:)?v>[^<]*<[^>]*>)?"
)
_HIDDEN_ROW = re.compile(rb'(<(?:\w+:)?row\s[^>]*?)\shidden="(?:1|true)"([^>]*>)')

# The rows that hold anything, each with its number.
Rows = list[tuple[int, list[Any]]]


@dataclass
class Sheet:
    """A CSV file is one sheet that has no name."""

    name: str
    rows: Rows
    is_visible: bool = True
    # Rows are counted from 0 here, and include the empty ones.
    merges: list[Merge] = field(default_factory=list)
    # The cells, such as C4, whose formula has no saved value.
    uncomputed: list[str] = field(default_factory=list)
    separator: str = ""

    def extent(self) -> int:
        """The cells from column A to the last, between the first row that holds anything and the last."""
        return (self.rows[-1][0] - self.rows[0][0] + 1) * max(len(row) for _, row in self.rows) if self.rows else 0

    def grid(self) -> Grid:
        """With one empty row for each gap."""
        rows: list[list[str]] = []
        last = 0
        for number, row in self.rows:
            cells = row if self.separator else [plain_text(cell) for cell in row]
            # A CSV row is numbered by its last line.
            lines = 1 + "".join(cells).count("\n") if self.separator else 1
            rows += [[], cells] if number - lines > last else [cells]
            last = number
        return Grid.padded(rows)


def read_sheets(name: str, data: bytes) -> list[Sheet]:
    if name.lower().endswith((".csv", ".tsv")):
        return [run_isolated(csv_sheet, data, seconds=MAX_SECONDS, advice="Split it.")]
    return run_isolated(_workbook_sheets, data, seconds=MAX_SECONDS, advice=ADVICE)


def plain_text(cell: Any) -> str:
    """A stored value, as a sheet shows one that has no format."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell).strip()


def _check_extent(rows: int, cells: int) -> None:
    if rows > MAX_ROWS:
        raise Fault("too_large", f"The file has over {MAX_ROWS:,} rows. Split it.")
    if cells > MAX_CELLS:
        raise Fault("too_large", f"The file's rows span over {MAX_CELLS:,} cells. {ADVICE}")


def csv_sheet(data: bytes) -> Sheet:
    text = decode_text(data)
    rows = csv_rows(text)
    _check_extent(len(rows), len(rows) * max((len(row) for _, row in rows), default=0))
    return Sheet("", rows, separator=separator_of(text))


def sheet_parts(package: "Package") -> dict[str, str]:
    """Where an .xlsx file keeps each sheet, by its name. Empty for the other formats."""
    from perdure.formats.packages import link_id

    main = package.main_part("xl/workbook.xml")
    if main not in package or not main.endswith(".xml"):
        return {}
    links = package.links(main)
    listed = package.xml(main).iterfind("{*}sheets/{*}sheet")
    return {sheet.get("name"): links[link_id(sheet)].part for sheet in listed if link_id(sheet) in links}


def _settle(package: "Package") -> dict[str, list[str]]:
    """Shows the rows that a filter or an outline folds away, and finds the formulas that were never computed."""
    parts = sheet_parts(package)
    contents = {name: package.read(part) for name, part in parts.items()}
    formulas = {name: _FORMULA.findall(xml) if re.search(rb"[<:]f[ >]", xml) else [] for name, xml in contents.items()}
    # Some programs save a 0 for every formula, and ask for all to be computed when the file is opened.
    saved = {re.sub(rb"<[^>]*>", b"", value) for found in formulas.values() for _, value in found}
    is_stubbed = saved - {b""} == {b"0"} and b"fullCalcOnLoad" in package.read(package.main_part("xl/workbook.xml"))
    uncomputed = {}
    for name, xml in contents.items():
        uncomputed[name] = [
            place[1].decode()
            for cell, value in formulas[name]
            if is_stubbed or (b't="str"' not in cell and not re.search(rb">[^<]", value))
            if (place := re.search(rb'\sr="(\w+)"', cell))
        ]
        settled = _FORMULA.sub(rb"\1", xml) if is_stubbed else xml
        if b"filterColumn" in xml:
            settled = _HIDDEN_ROW.sub(rb"\1\2", settled)
        elif b"outlineLevel=" in xml:
            settled = _HIDDEN_ROW.sub(lambda row: row[1] + row[2] if b"outlineLevel=" in row[0] else row[0], settled)
        if settled != xml:
            package.replace(parts[name], settled)
    return uncomputed


def open_workbook(data: bytes) -> tuple[bytes, list[Sheet]]:
    """The file as it was read, and its sheets. Call it in a process of its own."""
    from python_calamine import CalamineError, PasswordError

    from perdure.formats.packages import Package

    uncomputed = {}
    try:
        check_expansion(data)
        if data.startswith(b"PK"):
            package = Package(data)
            uncomputed = _settle(package)
            data = package.saved()
        return data, list(_sheets(data, uncomputed))
    except CalamineError as error:
        if isinstance(error, PasswordError) or "EncryptedPackage".encode("utf-16-le") in data:
            raise Fault("unreadable_document", "The file needs a password.") from None
        if "limit exceeded" in str(error):
            raise Fault("too_large", f"{error}. {ADVICE}") from None
        raise


def _workbook_sheets(data: bytes) -> list[Sheet]:
    return open_workbook(data)[1]


def _sheets(data: bytes, uncomputed: dict[str, list[str]]) -> Iterator[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    rows = cells = 0
    for about in book.sheets_metadata:
        sheet = Sheet(about.name, [], about.visible == SheetVisibleEnum.Visible, [], uncomputed.get(about.name, []))
        if about.typ == SheetTypeEnum.WorkSheet:
            stored = _stored(book, about.name, sheet)
            for number, row in _filled_rows(stored):
                rows += 1
                cells += len(row)
                _check_extent(rows, cells)
                sheet.rows.append((number, row))
        yield sheet


def _stored(book: Any, name: str, sheet: Sheet) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        stored = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)
    sheet.merges = [
        Merge(top, left, bottom + 1, right + 1) for (top, left), (bottom, right) in stored.merged_cell_ranges
    ]
    return stored


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Each begins at column A. The empty rows above the first cell are never made. An error is its text."""
    from python_calamine import CellError

    top, left = sheet.start or (0, 0)
    for number, row in enumerate(sheet.to_python(skip_empty_area=True, preserve_errors=True), top + 1):
        if row.count("") < len(row):
            if CellError in map(type, row):
                row = [cell.value if isinstance(cell, CellError) else cell for cell in row]
            yield number, [""] * left + row
