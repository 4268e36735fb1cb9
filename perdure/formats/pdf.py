"""What a PDF's pages hold beyond the text that the layout reader found."""

import re
from collections import Counter
from contextlib import closing

import pypdfium2

from perdure.formats import ocr
from perdure.formats.extraction import extract
from perdure.formats.ocr import MAX_SCANNED_PAGES
from perdure.formats.reading import Reading
from perdure.spec.errors import Fault

MAX_PAGES = 2000
LEAST_SCORE = 0.6


def _letters(text: str) -> str:
    return "".join(re.findall(r"\w", text))


def _is_scan(page: pypdfium2.PdfPage) -> bool:
    """True if a large picture has no text over it, or if the page is drawn with no text at all."""
    text = page.get_textpage()
    if not _letters(text.get_text_range()):
        return next(page.get_objects(), None) is not None
    return any(len(text.get_text_bounded(*bounds).strip()) < 20 for bounds in ocr.large_pictures(page))


def open_pdf(data: bytes) -> tuple[pypdfium2.PdfDocument, set[int]]:
    """The document and the indexes of its scanned pages, once it is known to be within the limits."""
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        cause = "needs a password" if "password" in str(error).lower() else "is damaged, or is not a PDF"
        raise Fault("unreadable_document", f"The file {cause}.") from None
    if len(document) > MAX_PAGES:
        raise Fault("too_large", f"The PDF has {len(document):,} pages; the limit is {MAX_PAGES:,}. Split it.")
    scans = {index for index, page in enumerate(document) if _is_scan(page)}
    if len(scans) > MAX_SCANNED_PAGES:
        raise Fault("too_large", f"The PDF has {len(scans)} scanned pages; the limit is {MAX_SCANNED_PAGES}. Split it.")
    return document, scans


def legible(rows: list[ocr.Row]) -> str:
    return "\n".join(row.text for row in rows if row.score >= LEAST_SCORE or len(row.text) > 20)


def completed(page: pypdfium2.PdfPage, found: str, scanned: bool) -> str:
    """`found`, and then each line of the page that it lacks. The layout reader drops some, and reads no pictures."""
    whole = legible(ocr.page_rows(page)) if scanned else page.get_textpage().get_text_range()
    have = _letters(found)
    lost = Counter(_letters(whole)) - Counter(have)
    added = []
    for line in whole.splitlines():
        letters = _letters(line)
        if letters not in have and (lost & Counter(letters)).total() * 2 > len(letters):
            lost -= Counter(letters)
            added.append(line)
    return "\n\n".join(filter(None, (found.strip(), "\n".join(added))))


def read_pdf(data: bytes) -> Reading:
    document, scans = open_pdf(data)
    with closing(document):
        try:
            found = {
                page.page_number: page.content.replace("\\#", "#") for page in extract("document.pdf", data).pages or ()
            }
        except RuntimeError:  # PDFium repairs damage that the layout reader refuses.
            found = {}
        pages = {at + 1: completed(page, found.get(at + 1, ""), at in scans) for at, page in enumerate(document)}
    return Reading(list(pages.items()), [number for number, text in pages.items() if not text and number - 1 in scans])


def read_picture(data: bytes) -> Reading:
    pages = {at: legible(ocr.image_rows(image)) for at, image in enumerate(ocr.open_images(data), 1)}
    return Reading(list(pages.items()), [number for number, text in pages.items() if not text])
