"""Rows from CSV and JSONL, as editors and spreadsheets save them. Each comes with its line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import DecodeError

from perdure.spec.errors import Fault
from perdure.spec.values import decode

SEPARATORS = "\t;,|"
SAMPLE_CHARACTERS = 200_000
MAX_YAML_VALUES = 1_000_000
_DECLARED = re.compile(r'\A"?sep=(.)"?\n', re.IGNORECASE)
# Around a table that was copied from a chat.
_FENCE = re.compile(r"```\w*")
csv.field_size_limit(50_000_000)


class BadLine(Fault):
    def __init__(self, line: int, cause: str, fix: str) -> None:
        super().__init__("unreadable_document", f"Line {line}: {cause} {fix}")
        self.line = line
        self.cause = cause
        self.fix = fix


def json_rows(text: str) -> Iterator[tuple[int, Any]]:
    """The items of one array, or one value from each line."""
    whole = text.lstrip().startswith("[") and not re.search(r"\][ \t]*\n\s*\[", text)
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            rows = decode(line) if whole else [decode(line)] if line.strip() else []
        except (DecodeError, RecursionError) as error:
            raise BadLine(number, f"This is not JSON: {error}.", "Write one whole value on each line.") from None
        yield from ((number, row) for row in rows)


def separator_of(text: str) -> str:
    declared = _DECLARED.match(text)
    return declared[1] if declared else max(SEPARATORS, key=lambda mark: _regularity(text, mark))


def csv_rows(text: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their cells trimmed."""
    separator = separator_of(text)
    text = _DECLARED.sub("\n", text)
    # A quote that is never closed would swallow the rest of the file, and with it this last row.
    reader = csv.reader(io.StringIO(f"{text}\nend"), delimiter=separator, skipinitialspace=True)
    *rows, (_, last) = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    if last != ["end"]:
        raise BadLine(rows[-1][0] + 1 if rows else 1, "A quote is opened here and never closed.", "Close it.")
    return [(line, row) for line, row in rows if any(row) and not (len(row) == 1 and _FENCE.fullmatch(row[0]))]


def _regularity(text: str, separator: str) -> int:
    """How many rows this separator cuts into the same number of cells."""
    reader = csv.reader(io.StringIO(text[:SAMPLE_CHARACTERS]), delimiter=separator, skipinitialspace=True)
    return max(Counter(len(row) for row in reader if len(row) > 1).values(), default=0)


def records(filename: str, text: str, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Rows by their fields' names, in lower case. A CSV's header is the first row that has all of `columns`."""
    if filename.lower().endswith((".jsonl", ".ndjson", ".json")):
        for line, row in json_rows(text):
            yield line, {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
        return
    header = None
    for line, row in csv_rows(text):
        lowered = [cell.lower() for cell in row]
        if set(columns) <= set(lowered):
            header = lowered
        elif header and any(row[len(header) :]):
            raise BadLine(line, "This row has more cells than the header.", "Put quotes around its text.")
        elif header:
            yield line, dict(zip(header, row, strict=False))
    if header is None:
        raise BadLine(1, f"No row names the columns {' and '.join(columns)}.", "Add that header row.")


def yaml_rows(text: str) -> list[Any]:
    """Each document, or the items of one that is a list. Every value stays the text that was written."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError

    try:
        found = list(YAML(typ="base", pure=True).load_all(text))
    except MarkedYAMLError as error:
        raise BadLine(error.problem_mark.line + 1, f"This is not YAML: {error.problem}.", "Correct it.") from None
    level = found
    count = 0
    while level:
        if (count := count + sum(len(item) for item in level if isinstance(item, dict | list))) > MAX_YAML_VALUES:
            raise Fault("too_large", f"With its aliases expanded, the file has over {MAX_YAML_VALUES:,} values.")
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [child for children in nested for child in children]
    return [row for document in found for row in (document if isinstance(document, list) else [document])]
