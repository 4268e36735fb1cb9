"""From a receipt's image or PDF to its rows of text."""

import threading
from contextlib import closing

import numpy as np
import pypdfium2
from PIL import Image

from perdure.formats import ocr
from perdure.formats.isolation import run_isolated
from perdure.formats.ocr import Row
from perdure.spec.errors import Fault
from perdure.tools.context import ToolError

MAX_PAGES = 10
MAX_PAGE_CHARACTERS = 20_000
MAX_ROW_CHARACTERS = 1000
MAX_ROWS = 1500
MAX_OPENING_SECONDS = 30
# One OCR already fills every core.
_ONE_AT_A_TIME = threading.Lock()

# A page's own text, or a picture of it for OCR.
Page = list[Row] | Image.Image


def read_rows(data: bytes) -> list[Row]:
    advice = "Send a photo of the receipt instead."
    try:
        with _ONE_AT_A_TIME:
            pages = run_isolated(_open_pages, data, seconds=MAX_OPENING_SECONDS, advice=advice)
            rows = [row for page in pages for row in (page if isinstance(page, list) else ocr.image_rows(page))]
    except Fault as fault:
        raise ToolError("unreadable_file", fault.message) from None
    if len(rows) > MAX_ROWS:
        raise ToolError("unreadable_file", f"The file has over {MAX_ROWS:,} lines, which is too many for a receipt.")
    return [Row(row.text[:MAX_ROW_CHARACTERS], row.score) for row in rows]


def _open_pages(data: bytes) -> list[Page]:
    try:
        if b"%PDF-" in data[:1024]:
            with closing(pypdfium2.PdfDocument(data)) as document:
                _check_length(len(document))
                return [_pdf_page(page) for page in document]
        pages: list[Page] = []
        for image in ocr.open_images(data):
            _check_length(len(pages) + 1)
            pages.append(ocr.fitted(image))
        return pages
    except Image.DecompressionBombError:
        raise Fault("too_large", f"The image has over {ocr.MAX_PIXELS // 1_000_000} million pixels.") from None
    except (OSError, SyntaxError, pypdfium2.PdfiumError):
        message = "The file is damaged or locked, or is neither a PDF nor an image (JPEG, PNG, WebP, TIFF)."
        raise Fault("unreadable_document", message) from None


def _check_length(pages: int) -> None:
    if pages > MAX_PAGES:
        raise Fault("too_large", f"The file has over {MAX_PAGES} pages.")


def _pdf_page(page: pypdfium2.PdfPage) -> Page:
    """A page that has text of its own is read exactly. A scanner's hidden text is only a guess, so OCR reads that."""
    text = page.get_textpage()
    if text.count_chars() > MAX_PAGE_CHARACTERS:
        raise Fault(
            "too_large", f"A page has over {MAX_PAGE_CHARACTERS:,} characters, which is too many for a receipt."
        )
    if text.count_chars() < 20 or ocr.large_pictures(page) or page.get_rotation():
        return ocr.fitted(ocr.page_image(page))
    rects = [text.get_rect(index) for index in range(text.count_rects())]
    boxes = np.array([[(x, -t), (r, -t), (r, -b), (x, -b)] for x, b, r, t in rects])
    return ocr.into_rows(boxes, [text.get_text_bounded(*rect) for rect in rects], [1.0] * len(rects))
