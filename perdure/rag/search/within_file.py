"""One file as text, and a keyword search within it that needs no index and no model."""

import heapq
import math
from collections.abc import Sequence

from msgspec import Struct

from perdure.formats.documents import MAX_CHARACTERS, is_binary_document, read_document
from perdure.formats.reading import Reading, left_out
from perdure.formats.text import decode_text
from perdure.rag.ingest.chunking import Ruler, split
from perdure.rag.search.terms import terms
from perdure.spec.errors import Fault

PASSAGE_TOKENS = 250
# Fewer than indexing reads, since someone is waiting.
MAX_PICTURES = 12
# BM25's usual constants.
K1 = 1.2
B = 0.75


class FileText(Struct):
    text: str
    passages: list[str]
    # Each passage's terms, every one with a space of its own on both sides.
    terms: list[str]


def _as_written(data: bytes) -> Reading:
    if len(data) > MAX_CHARACTERS:
        raise Fault("too_large", f"The file is over {MAX_CHARACTERS // 1_000_000} MB of text. Split it.")
    return Reading([(None, decode_text(data))])


def read_file_text(name: str, data: bytes) -> FileText:
    # Anything else, such as JSON or a log, means most as it was written.
    is_converted = (
        is_binary_document(name) or data.startswith(b"%PDF-") or name.lower().endswith((".html", ".htm", ".xhtml"))
    )
    reading = read_document(name, data, MAX_PICTURES) if is_converted else _as_written(data)
    is_paged = len({page for page, _ in reading.parts}) > 1

    def placed(page: int | None, text: str) -> str:
        return f"[Page {page}]\n{text}" if is_paged else text

    # The gaps come first, since a model may be shown only the beginning.
    gaps = "\n".join(f"[Not read: {gap}]" for gap in left_out(reading.unreadable_pages, reading.unread))
    parts = [gaps] if gaps else []
    parts += [placed(page, text) for page, text in reading.parts]
    found = split("", reading.parts, Ruler(None, PASSAGE_TOKENS))
    passages = [placed(page, f"{heading}\n{content}".strip()) for page, heading, content in found]
    return FileText("\n\n".join(parts), passages, ["".join(f" {term} " for term in terms(text)) for text in passages])


def best_passages(files: Sequence[FileText], query: str, limit: int) -> list[tuple[int, str]]:
    """The passages that best match, each with the position of its file."""
    places = [(at, passage) for at, file in enumerate(files) for passage in file.passages]
    texts = [text for file in files for text in file.terms]
    mean = max(1, sum(map(len, texts)) / max(1, len(texts)))
    scores: dict[int, float] = {}
    for term in list(dict.fromkeys(terms(query)))[:100]:
        counts = {at: count for at, text in enumerate(texts) if (count := text.count(f" {term} "))}
        rarity = math.log(1 + (len(texts) - len(counts) + 0.5) / (len(counts) + 0.5))
        for at, count in counts.items():
            saturated = count * (K1 + 1) / (count + K1 * (1 - B + B * len(texts[at]) / mean))
            scores[at] = scores.get(at, 0) + rarity * saturated
    return [places[at] for at in heapq.nlargest(limit, scores, key=scores.__getitem__)]
