"""From a receipt's image or PDF to its rows of text."""

import threading
from collections.abc import Iterable
from contextlib import closing

import pypdfium2
from PIL import Image

from perdure.formats.isolation import run_isolated
from perdure.formats.layout.geometry import Layer, into_lines
from perdure.formats.layout.grids import joined_rules
from perdure.formats.layout.phrases import into_phrases
from perdure.formats.ocr import MAX_PIXELS
from perdure.formats.pdf.pages import Limits, Page, open_pdf, pdf_pages, picture_pages
from perdure.spec.errors import Fault
from perdure.toolkit.receipts.rows import Row
from perdure.tools.context import ToolError

LIMITS = Limits(pages=10, page_characters=20_000, advice="That is too many for a receipt.", trusts_hidden_text=False)
MAX_ROW_CHARACTERS = 1000
MAX_ROWS = 1500
MAX_SECONDS = 110
# One OCR already fills every core.
_ONE_AT_A_TIME = threading.Lock()


def read_rows(data: bytes) -> list[Row]:
    try:
        with _ONE_AT_A_TIME:
            return run_isolated(_read_rows, data, seconds=MAX_SECONDS, advice="Send a photo of the receipt instead.")
    except Fault as fault:
        raise ToolError("unreadable_file", fault.message) from None


def _read_rows(data: bytes) -> list[Row]:
    try:
        if b"%PDF-" not in data[:1024]:
            return _rows(picture_pages(data, LIMITS))
        with closing(open_pdf(data, LIMITS)) as document:
            return _rows(pdf_pages(document, LIMITS))
    except Image.DecompressionBombError:
        raise Fault("too_large", f"The image has over {MAX_PIXELS // 1_000_000} million pixels.") from None
    except (OSError, SyntaxError, pypdfium2.PdfiumError):
        message = "The file is damaged or locked, or is neither a PDF nor an image (JPEG, PNG, WebP, TIFF)."
        raise Fault("unreadable_document", message) from None


def _rows(pages: Iterable[Page]) -> list[Row]:
    rows = []
    for number, page in enumerate(pages, 1):
        if not page.layers:
            raise Fault("unreadable_document", f"Page {number} is damaged.")
        for layer in page.layers:
            phrases = into_phrases(Layer(layer.words, joined_rules(layer.rules)))
            for line in into_lines(phrases):
                if sum(len(phrase.text) for phrase in line) > MAX_ROW_CHARACTERS:
                    raise Fault("too_large", f"A line has over {MAX_ROW_CHARACTERS:,} characters. {LIMITS.advice}")
                text = " ".join(phrase.text for phrase in line)
                rows.append(Row(text, min(phrase.score for phrase in line), line))
        if len(rows) > MAX_ROWS:
            raise Fault("too_large", f"The file has over {MAX_ROWS:,} lines, which is too many for a receipt.")
    return rows
