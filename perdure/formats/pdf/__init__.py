"""PDFs and pictures as Markdown, page by page."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import pypdfium2

from perdure.formats.layout.geometry import Layer, Text
from perdure.formats.layout.writing import write_pages
from perdure.formats.pdf.pages import Limits, Page, open_pdf, pdf_pages, picture_pages
from perdure.formats.reading import Reading

LEAST_SCORE = 0.6


def read_pdf(data: bytes) -> Reading:
    with closing(open_pdf(data, Limits())) as document:
        reading = _read(pdf_pages(document, Limits()))
        for at in range(document.count_attachments()):
            reading.unread.append(f"Attachment {document.get_attachment(at).get_name()}: files in a PDF are not read.")
        if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
            reading.unread.append("The form: it is an XFA form, which is not read. Print it to a plain PDF.")
    return reading


def read_picture(data: bytes) -> Reading:
    return _read(picture_pages(data, Limits()))


def _read(pages: Iterable[Page]) -> Reading:
    reading = Reading([])
    reading.parts = list(enumerate(write_pages(_legible(pages, reading)), 1))
    return reading


def _is_legible(word: Text) -> bool:
    return word.score >= LEAST_SCORE or len(word.text) > 20


def _legible(pages: Iterable[Page], reading: Reading) -> Iterator[list[Layer]]:
    """Each page's legible text. The rest is named in `reading`."""
    for number, page in enumerate(pages, 1):
        layers = [Layer(list(filter(_is_legible, layer.words)), layer.rules) for layer in page.layers]
        words = [word for layer in page.layers for word in layer.words]
        reading.unread += [f"Page {number}: {part}" for part in page.unread]
        if page.is_scan and not any(layer.words for layer in layers):
            reading.unreadable_pages.append(number)
        # A single doubtful letter is usually a speck or part of a logo.
        elif any(len(word.text) > 2 and not _is_legible(word) for word in words):
            reading.unread.append(f"Page {number}: some words in a picture could not be made out.")
        elif any(word.text.count("\ufffd") > 2 for word in words):
            reading.unread.append(f"Page {number}: some words are in a font that does not name its letters.")
        yield layers
