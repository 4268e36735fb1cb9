"""A picture of an image, or of a PDF's first page."""

import io

import pypdfium2

from perdure.formats.ocr import open_images
from perdure.spec.errors import Fault


def picture_of(data: bytes, side: int) -> bytes:
    try:
        if b"%PDF-" in data[:1024]:
            document = pypdfium2.PdfDocument(data)
            document.init_forms()  # Without it, filled fields are drawn empty.
            page = document[0]
            image = page.render(scale=side / max(page.get_size())).to_pil()
        else:
            image = next(open_images(data))
    except (OSError, SyntaxError, pypdfium2.PdfiumError):
        raise Fault("unreadable_document", "The file is neither an image nor a PDF.") from None
    image.thumbnail((side, side))
    image.convert("RGB").save(out := io.BytesIO(), "JPEG", quality=88)
    return out.getvalue()
