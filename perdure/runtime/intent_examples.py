"""Reading intent examples from JSONL or CSV, as editors and spreadsheets save them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unicodedata import normalize

from perdure.formats.rows import BadLine, records
from perdure.runtime.findings import BadApp, Finding, read_text

MAX_MEGABYTES = 50
_COLUMNS = ("text", "intent")
_FIX = "Give every row a `text` and an `intent`."

Rows = Iterable[tuple[int, Any]]


def read_examples(path: Path) -> dict[str, list[str]]:
    text = read_text(path, MAX_MEGABYTES)
    try:
        return group(path, records(path.name, text, _COLUMNS))
    except BadLine as error:
        raise BadApp(Finding(path, error.line, error.cause, error.fix)) from None


def group(path: Path, rows: Rows) -> dict[str, list[str]]:
    """Each intent's examples, from rows and their line numbers."""
    examples: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        fields = {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
        text, intent = ("" if fields.get(name) is None else str(fields[name]).strip() for name in _COLUMNS)
        if not text or not intent:
            raise BadApp(Finding(path, line, f"This row has no {'intent' if text else 'text'}.", _FIX))
        intent = normalize("NFC", intent)
        if (first := spellings.setdefault(normalize("NFKC", intent).casefold().rstrip("."), intent)) != intent:
            cause = f"The intent {intent!r} differs from {first!r} only in case, width or a full stop."
            raise BadApp(Finding(path, line, cause, "Spell it one way."))
        examples.setdefault(intent, []).append(" ".join(text.split()))
    return examples
