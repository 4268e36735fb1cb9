"""From an image or a PDF to its rows of text."""

import io
import threading
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

import numpy as np
import pypdfium2
from PIL import Image, ImageOps

from perdure.tools.context import ToolError

MAX_PAGES = 10
MAX_PIXELS = 60_000_000
LONG_SIDE = 2000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
# PDFium may not be used from two threads, and one OCR already fills every core.
_ONE_AT_A_TIME = threading.Lock()


@dataclass
class Row:
    text: str
    # The least confidence that the OCR had in any part of it.
    score: float = 1


def read_rows(data: bytes) -> list[Row]:
    with _ONE_AT_A_TIME:
        try:
            return _pdf_rows(data) if b"%PDF-" in data[:1024] else _image_rows(_open_image(data))
        except (OSError, SyntaxError, Image.DecompressionBombError, pypdfium2.PdfiumError):
            message = "The file is damaged or locked, or is neither a PDF nor an image (JPEG, PNG, WebP, TIFF)."
            raise ToolError("unreadable_file", message) from None


def _open_image(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise ToolError("unreadable_file", f"The image has over {MAX_PIXELS // 1_000_000} million pixels.")
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)


def _pdf_rows(data: bytes) -> list[Row]:
    """A page that has text of its own is read exactly; one that is a picture goes through OCR."""
    document, rows = pypdfium2.PdfDocument(data), []
    try:
        if len(document) > MAX_PAGES:
            raise ToolError("unreadable_file", f"The PDF has {len(document)} pages; the limit is {MAX_PAGES}.")
        for page in document:
            width, height = page.get_size()
            pictures = [item.get_bounds() for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
            # A scanner's own hidden text is a guess, of unknown quality.
            scanned = any((r - x) * (t - b) > width * height / 4 for x, b, r, t in pictures)
            text = page.get_textpage()
            if text.count_chars() < 20 or scanned or page.get_rotation():
                rows += _image_rows(page.render(scale=LONG_SIDE / max(width, height)).to_pil())
                continue
            rects = [text.get_rect(index) for index in range(text.count_rects())]
            boxes = np.array([[(x, -t), (r, -t), (r, -b), (x, -b)] for x, b, r, t in rects])
            rows += into_rows(boxes, [text.get_text_bounded(*rect) for rect in rects], [1.0] * len(rects))
    finally:
        document.close()
    return rows


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "error", "Global.use_cls": False, "Global.text_score": 0.3})


def _image_rows(image: Image.Image) -> list[Row]:
    """Tries other quarter turns only if the text does not read as upright."""
    image = image.convert("RGB")
    image.thumbnail((LONG_SIDE, LONG_SIDE))
    best: tuple[float, list[Row]] = (0, [])
    for angle in (0, 90, 270, 180):
        found = _engine()(image.rotate(angle, expand=True))
        if not found.txts:
            break
        sides = np.ptp(found.boxes, axis=1)
        quality = float(np.mean(found.scores) * (1 - np.mean(sides[:, 1] > 1.5 * sides[:, 0])))
        if quality > best[0]:
            best = quality, into_rows(found.boxes, found.txts, found.scores)
        if quality > 0.8:
            break
    return best[1]


def into_rows(boxes: Any, texts: Any, scores: Any) -> list[Row]:
    """Joins boxes that stand on one line, allowing for the page's skew. A box is four corners, clockwise."""
    if not len(boxes):
        return []
    along, heights = boxes[:, 1] - boxes[:, 0], np.abs(boxes[:, 3, 1] - boxes[:, 0, 1])
    slopes = [rise / run for (run, rise), height in zip(along, heights, strict=True) if run > 4 * height]
    centres = boxes.mean(axis=1)
    levels = centres[:, 1] - median(slopes or [0]) * centres[:, 0]
    left, right = boxes[:, :, 0].min(axis=1), boxes[:, :, 0].max(axis=1)
    lines: list[list[int]] = []
    for box in np.argsort(levels):
        line = lines[-1] if lines else []
        near = line and levels[box] - levels[line].mean() < 0.6 * max(heights[box], heights[line].mean())
        if near and all(min(right[box], right[other]) - max(left[box], left[other]) < heights[box] for other in line):
            line.append(box)
        else:
            lines.append([box])
    ordered = (sorted(line, key=lambda box: left[box]) for line in lines)
    return [
        Row(" ".join(texts[box].strip() for box in line), float(min(scores[box] for box in line))) for line in ordered
    ]
