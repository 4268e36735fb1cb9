"""From a picture to its rows of text."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from statistics import median
from typing import Any

import numpy as np
import pypdfium2
from PIL import Image, ImageOps, ImageSequence

from perdure.spec.errors import Fault

MAX_SCANNED_PAGES = 300
MAX_PIXELS = 60_000_000
LONG_SIDE = 2000
MAX_ASPECT_RATIO = 8
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")


@dataclass
class Row:
    text: str
    # The least confidence that the OCR had in any part of it.
    score: float = 1


def open_images(data: bytes) -> Iterator[Image.Image]:
    """Upright, and on white. Only a TIFF has more than one page."""
    file = Image.open(io.BytesIO(data), formats=_FORMATS)
    pages = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
    if pages > MAX_SCANNED_PAGES:
        raise Fault("too_large", f"The image has {pages} pages; the limit is {MAX_SCANNED_PAGES}.")
    for image in islice(ImageSequence.Iterator(file), pages):
        if image.width * image.height > MAX_PIXELS:
            raise Fault("too_large", f"The image has over {MAX_PIXELS // 1_000_000} million pixels.")
        upright = ImageOps.exif_transpose(image).convert("RGBA")
        yield Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)


def large_pictures(page: pypdfium2.PdfPage) -> list[tuple[float, float, float, float]]:
    width, height = page.get_size()
    pictures = (item.get_bounds() for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    return [(x, b, r, t) for x, b, r, t in pictures if (r - x) * (t - b) > width * height / 4]


def page_image(page: pypdfium2.PdfPage) -> Image.Image:
    image: Image.Image = page.render(scale=LONG_SIDE / max(page.get_size())).to_pil()
    return image


def page_rows(page: pypdfium2.PdfPage) -> list[Row]:
    return image_rows(page_image(page))


def fitted(image: Image.Image) -> Image.Image:
    """At a size that OCR reads in bounded memory. It enlarges the short side, so a thin strip is given a margin."""
    image = image.convert("RGB")
    image.thumbnail((LONG_SIDE, LONG_SIDE))
    least = max(image.size) // MAX_ASPECT_RATIO
    margins = (0, 0, max(least - image.width, 0), max(least - image.height, 0))
    return ImageOps.expand(image, margins, "white")


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "error", "Global.use_cls": False, "Global.text_score": 0.3})


def image_rows(image: Image.Image) -> list[Row]:
    """Tries other quarter turns only if the text does not read as upright."""
    image = fitted(image)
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
    along = boxes[:, 1] - boxes[:, 0]
    heights = np.abs(boxes[:, 3, 1] - boxes[:, 0, 1])
    slopes = [rise / run for (run, rise), height in zip(along, heights, strict=True) if run > 4 * height]
    centres = boxes.mean(axis=1)
    levels = centres[:, 1] - median(slopes or [0]) * centres[:, 0]
    left = boxes[:, :, 0].min(axis=1)
    right = boxes[:, :, 0].max(axis=1)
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
