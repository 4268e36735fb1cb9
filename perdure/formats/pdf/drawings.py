"""What a PDF's page draws besides text: rules, tick boxes and pictures."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import pypdfium2
from pypdfium2 import raw

from perdure.formats.layout.geometry import Box, Text
from perdure.formats.pdf.frames import Frame

# Past this, the page is a map or a chart, and more of its lines would say nothing about its text.
MAX_SEGMENTS = 60_000
MAX_PATH_SEGMENTS = 10_000
MAX_NESTING = 10
MAX_RULE_WIDTH = 3

# A point, and whether a straight line leads to it.
Vertex = tuple[float, float, bool]


@dataclass
class Drawing:
    rules: list[Box] = field(default_factory=list)
    pictures: list[Box] = field(default_factory=list)
    squares: list[Box] = field(default_factory=list)
    # Short slanted strokes, as in a tick or a cross.
    strokes: list[Box] = field(default_factory=list)
    # Filled curved shapes, which may be letters.
    curves: int = 0
    is_empty: bool = True

    def tick_boxes(self, words: list[Text]) -> list[Text]:
        """The squares as signs, on a page where one of them is ticked."""
        strokes = self.strokes[:500]
        squares = self.squares[:500]
        ticked = {box for box in squares if any(box.holds(mark) and mark.width > box.width / 3 for mark in strokes)}
        empty = [box for box in squares if not any(map(box.holds, words))] if ticked else []
        return [Text(box.left, box.top, box.right, box.bottom, "☒" if box in ticked else "☐") for box in empty]


def read_drawing(page: pypdfium2.PdfPage, frame: Frame) -> Drawing:
    drawing = Drawing()
    segments = 0
    objects = (raw.FPDFPage_GetObject(page, at) for at in range(raw.FPDFPage_CountObjects(page)))
    for kind, handle, matrix in _placed(objects, pypdfium2.PdfMatrix(), 0):
        drawing.is_empty = False
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            picture = frame.box(*matrix.on_rect(0, 0, 1, 1))
            is_rule = min(picture.width, picture.height) < MAX_RULE_WIDTH / 2
            (drawing.rules if is_rule else drawing.pictures).append(picture)
        elif segments < MAX_SEGMENTS:
            segments += raw.FPDFPath_CountSegments(handle)
            _add_path(drawing, handle, matrix, frame)
    return drawing


def _placed(
    handles: Iterator[object], outer: pypdfium2.PdfMatrix, depth: int
) -> Iterator[tuple[int, object, pypdfium2.PdfMatrix]]:
    """Paths and pictures, with the matrices that place them on the page."""
    own = raw.FS_MATRIX()
    for handle in handles:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_TEXT or not raw.FPDFPageObj_GetMatrix(handle, own):
            continue
        matrix = pypdfium2.PdfMatrix.from_raw(own).multiply(outer)
        if kind in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE):
            yield kind, handle, matrix
        elif kind == raw.FPDF_PAGEOBJ_FORM and depth < MAX_NESTING:
            inner = [raw.FPDFFormObj_GetObject(handle, at) for at in range(raw.FPDFFormObj_CountObjects(handle))]
            yield from _placed(iter(inner), matrix, depth + 1)


def _subpaths(handle: object, matrix: pypdfium2.PdfMatrix) -> list[list[Vertex]]:
    x, y = ctypes.c_float(), ctypes.c_float()
    subpaths: list[list[Vertex]] = []
    for at in range(min(raw.FPDFPath_CountSegments(handle), MAX_PATH_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(handle, at)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO or not subpaths:
            subpaths.append([])
        across, up = matrix.on_point(x.value, y.value)
        subpaths[-1].append((across, up, kind != raw.FPDF_SEGMENT_BEZIERTO))
    return subpaths


def _around(vertices: list[Vertex], frame: Frame) -> Box:
    xs, ys, _ = zip(*vertices, strict=True)
    return frame.box(min(xs), min(ys), max(xs), max(ys))


def _add_path(drawing: Drawing, handle: object, matrix: pypdfium2.PdfMatrix, frame: Frame) -> None:
    filled, stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(handle, filled, stroked)
    for vertices in _subpaths(handle, matrix):
        outline = _around(vertices, frame)
        is_straight = all(straight for _, _, straight in vertices)
        if not stroked.value:
            if not is_straight:
                drawing.curves += 1
            elif filled.value and min(outline.width, outline.height) <= MAX_RULE_WIDTH:
                drawing.rules.append(outline)
            continue
        sides = [_around([start, end], frame) for start, end in pairwise(vertices) if end[2]]
        level = [side for side in sides if min(side.width, side.height) < 1]
        if len(level) == len(sides) == 4 and 5 < outline.width < 16 and abs(outline.width - outline.height) < 1:
            drawing.squares.append(outline)
        else:
            drawing.rules += level
            drawing.strokes += [side for side in sides if side not in level and side.width < 16 > side.height]
