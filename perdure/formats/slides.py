"""PowerPoint slides as Markdown. The general reader breaks words at changes of font, and misplaces the notes."""

import io
from collections.abc import Iterator
from typing import Any

from pptx import Presentation

from perdure.formats.markdown import table


def _blocks(shapes: Any, title: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _blocks(shape.shapes, title)
        elif getattr(shape, "has_table", False):
            yield table([[cell.text for cell in row.cells] for row in shape.table.rows])
        elif shape.has_text_frame and shape != title:
            yield shape.text_frame.text.replace("\v", "\n")


def read_slides(data: bytes) -> Iterator[tuple[int, str]]:
    """Each slide that is not hidden, by its number."""
    for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
        if slide.element.get("show") not in ("0", "false"):
            title = slide.shapes.title
            heading = " ".join(title.text.split()) if title is not None else ""
            notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
            blocks = [f"# {heading}", *_blocks(slide.shapes, title), notes.text if notes is not None else ""]
            yield number, "\n\n".join(block for block in blocks if block.strip())
