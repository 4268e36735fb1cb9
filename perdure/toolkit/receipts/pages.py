"""From a receipt's image or PDF to its rows of text."""

import threading
from contextlib import closing
from itertools import islice

import numpy as np
import pypdfium2
from PIL import Image

from perdure.formats import ocr
from perdure.formats.ocr import Row
from perdure.spec.errors import Fault
from perdure.tools.context import ToolError

MAX_PAGES = 10
# PDFium may not be used from two threads, and one OCR already fills every core.
_ONE_AT_A_TIME = threading.Lock()


def read_rows(data: bytes) -> list[Row]:
    with _ONE_AT_A_TIME:
        try:
            if b"%PDF-" in data[:1024]:
                with closing(pypdfium2.PdfDocument(data)) as document:
                    _check_length(len(document))
                    return [row for page in document for row in _page_rows(page)]
            images = list(islice(ocr.open_images(data), MAX_PAGES + 1))
            _check_length(len(images))
            return [row for image in images for row in ocr.image_rows(image)]
        except Fault as fault:
            raise ToolError("unreadable_file", fault.message) from None
        except (OSError, SyntaxError, Image.DecompressionBombError, pypdfium2.PdfiumError):
            message = "The file is damaged or locked, or is neither a PDF nor an image (JPEG, PNG, WebP, TIFF)."
            raise ToolError("unreadable_file", message) from None


def _check_length(pages: int) -> None:
    if pages > MAX_PAGES:
        raise ToolError("unreadable_file", f"The file has over {MAX_PAGES} pages.")


def _page_rows(page: pypdfium2.PdfPage) -> list[Row]:
    """A page that has text of its own is read exactly. A scanner's hidden text is only a guess, so OCR reads that."""
    text = page.get_textpage()
    if text.count_chars() < 20 or ocr.large_pictures(page) or page.get_rotation():
        return ocr.page_rows(page)
    rects = [text.get_rect(index) for index in range(text.count_rects())]
    boxes = np.array([[(x, -t), (r, -t), (r, -b), (x, -b)] for x, b, r, t in rects])
    return ocr.into_rows(boxes, [text.get_text_bounded(*rect) for rect in rects], [1.0] * len(rects))
