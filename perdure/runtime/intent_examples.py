"""Reading intent examples from JSONL or CSV, as editors and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import DecodeError

from perdure.runtime.findings import BadApp, Finding, read_text
from perdure.spec.values import decode

MAX_MEGABYTES = 50
_COLUMNS = ("text", "intent")
_FIX = "Give every row a `text` and an `intent`."

Rows = Iterable[tuple[int, Any]]


def read_examples(path: Path) -> dict[str, list[str]]:
    text = read_text(path, MAX_MEGABYTES)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return group(path, _json_rows(path, text) if is_json else _csv_rows(path, text))


def group(path: Path, rows: Rows) -> dict[str, list[str]]:
    """Each intent's examples, from rows and their line numbers."""
    examples: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        fields = {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
        text, intent = ("" if fields.get(name) is None else str(fields[name]).strip() for name in _COLUMNS)
        if not text or not intent:
            raise BadApp(Finding(path, line, f"This row has no {'intent' if text else 'text'}.", _FIX))
        if (first := spellings.setdefault(intent.casefold(), intent)) != intent:
            cause = f"The intent {intent!r} differs from {first!r} only in letter case."
            raise BadApp(Finding(path, line, cause, "Spell it one way."))
        examples.setdefault(intent, []).append(" ".join(text.split()))
    return examples


def _json_rows(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    whole = text.lstrip().startswith("[")
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            rows = decode(line) if whole else [decode(line)] if line.strip() else []
        except (DecodeError, RecursionError) as error:
            fix = 'Write one row on each line, as in {"text": "Where is my parcel?", "intent": "order_status"}.'
            raise BadApp(Finding(path, number, f"This is not JSON: {error}.", fix)) from None
        yield from ((number, row) for row in rows)


def _csv_rows(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """The header is the first row that names both columns under some separator, so title rows are passed over."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
        except csv.Error as error:
            raise BadApp(Finding(path, reader.line_num, f"This is not CSV: {error}.", "Close its quotes.")) from None
        headers = [[cell.strip().lower() for cell in row] for _, row in rows]
        start = next((at for at, header in enumerate(headers) if set(_COLUMNS) <= set(header)), None)
        if start is None:
            continue
        header = headers[start]
        for (line, row), lowered in zip(rows[start:], headers[start:], strict=True):
            if any(cell.strip() for cell in row[len(header) :]):
                fix = f"Put quotes around a text that holds {separator!r}."
                raise BadApp(Finding(path, line, "This row has more cells than the header.", fix))
            if lowered != header:
                yield line, dict(zip(header, row, strict=False))
        return
    raise BadApp(Finding(path, 1, "No row names the columns `text` and `intent`.", "Add that header row."))
