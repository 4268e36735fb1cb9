"""Any document as parts of Markdown, each with its page."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from perdure import plugins
from perdure.formats import markdown, rows, sheets
from perdure.formats.archives import check_expansion
from perdure.formats.extraction import extract
from perdure.formats.isolation import ReaderFailed, memory_limit, run_isolated
from perdure.formats.reading import Reading
from perdure.formats.text import decode_text
from perdure.spec.errors import Fault
from perdure.spec.values import decode, preview

MAX_MEMORY_BYTES = 4_000_000_000
MAX_WORKBOOK_SECONDS = 600
MAX_CHARACTERS = 25_000_000
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n)*?---\n")
# A terminal's colour codes, NUL and soft hyphens.
_UNPRINTED = re.compile("\x1b\\[[0-9;]*m|[\0\xad]")


def _pdf(name: str, data: bytes) -> Reading:
    from perdure.formats.pdf import read_pdf

    return read_pdf(data)


def _picture(name: str, data: bytes) -> Reading:
    from perdure.formats.pdf import read_picture

    return read_picture(data)


def _word(name: str, data: bytes) -> Reading:
    found = extract(name, data)
    return Reading([(page.page_number, page.content) for page in found.pages or ()] or [(None, found.content)])


def _workbook(name: str, data: bytes) -> Reading:
    return run_isolated(_sheets, name, data, seconds=MAX_WORKBOOK_SECONDS, advice=sheets.ADVICE)


def _sheets(name: str, data: bytes) -> Reading:
    found = extract(name, data)
    for warning in found.processing_warnings or ():
        if "content was skipped" in warning.message:
            raise Fault("too_large", f"{warning.message.partition(';')[0]}. {sheets.ADVICE}")
    shown = [page for page in found.pages or () if f"## {page.sheet_name} (hidden)\n" not in f"{found.content}\n"]
    filled = [page for page in shown if "|" in page.content]
    return Reading([(page.page_number, f"# {page.sheet_name}\n\n{page.content}") for page in filled])


def _slides(name: str, data: bytes) -> Reading:
    from perdure.formats.slides import read_slides

    return Reading(list(read_slides(data)))


def _html(name: str, data: bytes) -> Reading:
    return Reading([(None, extract(name, decode_text(data).encode()).content)])


def _table(name: str, data: bytes) -> Reading:
    return Reading([(None, markdown.table([row for _, row in sheets.csv_sheet(data)]))])


def _records(name: str, data: bytes) -> Reading:
    text = decode_text(data)
    values: list[Any]
    if name.endswith((".jsonl", ".ndjson")):
        values = [value for _, value in rows.json_rows(text)]
    elif name.endswith(".json"):
        values = whole if isinstance(whole := decode(text), list) else [whole]
    else:
        values = rows.yaml_rows(text)
    return Reading([(None, record) for record in markdown.records(values)])


def _text(name: str, data: bytes) -> Reading:
    return as_text(decode_text(data))


def as_text(text: str) -> Reading:
    return Reading([(None, _FRONT_MATTER.sub("", _plain(re.sub(r"\r\n?", "\n", text))))])


def _plain(text: str) -> str:
    return _UNPRINTED.sub("", text).replace("\xa0", " ")


_KINDS: dict[Callable[[str, bytes], Reading], str] = {
    _pdf: ".pdf",
    _word: ".docx .doc .odt .rtf",
    _workbook: ".xlsx .xlsm .xls .ods",
    _slides: ".pptx",
    _html: ".html .htm",
    _table: ".csv .tsv",
    _records: ".jsonl .ndjson .json .yaml .yml",
    _text: ".md .markdown .mdx .txt .text .rst",
    _picture: ".png .jpg .jpeg .webp .tif .tiff",
}


def _by_plugin(name: str, data: bytes) -> Reading:
    return Reading(list(enumerate(plugins.require("parsers", PurePosixPath(name).suffix)(data), 1)))


def readers() -> dict[str, Callable[[str, bytes], Reading]]:
    own = {suffix: reader for reader, suffixes in _KINDS.items() for suffix in suffixes.split()}
    return own | dict.fromkeys(plugins.offered("parsers"), _by_plugin)


def is_binary_document(filename: str) -> bool:
    """Whether it has a reader, and would mean nothing as plain text."""
    return readers().get(PurePosixPath(filename).suffix.lower()) not in (None, _html, _table, _records, _text)


def read_document(filename: str, data: bytes) -> Reading:
    """Call it in a process that does nothing else meanwhile, since it limits that process's memory."""
    suffix = PurePosixPath(filename).suffix.lower() or (".pdf" if data.startswith(b"%PDF-") else ".txt")
    if suffix not in (known := readers()):
        raise Fault("unsupported_format", f"Files of type {suffix} cannot be indexed. These can: {' '.join(known)}")
    try:
        check_expansion(data)
        with memory_limit(MAX_MEMORY_BYTES):
            reading = known[suffix](f"document{suffix}", data) if data else Reading([])
    except MemoryError:
        raise Fault("too_large", f"The file needs over {MAX_MEMORY_BYTES / 1e9:g} GB of memory. Split it.") from None
    except Exception as error:  # Each library has its own errors for a file that it cannot read.
        if isinstance(error, Fault) and not isinstance(error, ReaderFailed):
            raise
        cause = preview(" ".join(str(error).split()))
        raise Fault("unreadable_document", f"The file is damaged, locked or not a {suffix} file: {cause}") from None
    reading.parts = [(page, _plain(text)) for page, text in reading.parts if text.strip()]
    if sum(len(text) for _, text in reading.parts) > MAX_CHARACTERS:
        raise Fault("too_large", f"The file holds over {MAX_CHARACTERS // 1_000_000} million characters. Split it.")
    if reading.unreadable_pages and not reading.parts:
        pages = preview(", ".join(map(str, reading.unreadable_pages)))
        raise Fault("unreadable_document", f"No text could be made out on page {pages}.")
    return reading
