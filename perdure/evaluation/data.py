"""Reading labelled sets from JSONL or CSV."""

from collections.abc import Sequence
from pathlib import Path

from perdure.formats.rows import BadLine, records
from perdure.runtime.findings import BadApp, Finding, read_text
from perdure.spec.values import Json

MAX_MEGABYTES = 2000


def read_rows(path: Path, required: Sequence[str]) -> list[Json]:
    """With their fields' names in lower case."""
    try:
        rows = list(records(path.name, read_text(path, MAX_MEGABYTES), required))
        for line, row in rows:
            if lacking := [name for name in required if row.get(name) is None]:
                raise BadLine(line, f"This row has no {lacking[0]}.", f"Give every row: {', '.join(required)}.")
        if not rows:
            raise BadLine(1, "The file has no rows.", "Add some.")
    except BadLine as error:
        raise BadApp(Finding(path, error.line, error.cause, error.fix)) from None
    return [row for _, row in rows]
