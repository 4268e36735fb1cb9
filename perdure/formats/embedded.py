"""What a document holds besides its own text: pictures, and other files."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from perdure.formats.reading import Reading, left_out
from perdure.spec.errors import Fault

MAX_DEPTH = 5
MAX_FILES = 200
# A smaller picture is an icon or a rule.
LEAST_WIDTH = 120
LEAST_HEIGHT = 24
LEAST_PIXELS = 12_000


@dataclass
class Embedded:
    """Reads them, within limits that hold for the outermost file as a whole."""

    read: Callable[[str, bytes, "Embedded"], Reading]
    max_pictures: int
    _pictures: dict[bytes, Reading] = field(default_factory=dict)
    _files: int = 0
    _depth: int = 0

    def picture(self, data: bytes, place: str, unread: list[str]) -> str:
        """Its text, the first time that it occurs. `place` names it, as in "Slide 3, a picture"."""
        from PIL import Image

        if data in self._pictures:
            return ""
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
                width, height = image.size
                is_drawing = image.format == "WMF"
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            width = height = LEAST_PIXELS
            is_drawing = True
        if width < LEAST_WIDTH or height < LEAST_HEIGHT or width * height < LEAST_PIXELS:
            return ""
        if is_drawing:
            unread.append(f"{place}: it is a drawing, or in a format that cannot be read.")
        elif len(self._pictures) >= self.max_pictures:
            unread.append(f"{place}: only a file's first {self.max_pictures} pictures are read.")
        else:
            return self._recognised(data, place, unread)
        return ""

    def _recognised(self, data: bytes, place: str, unread: list[str]) -> str:
        from perdure.formats.pdf import read_picture

        try:
            reading = read_picture(data)
        except (Fault, OSError, ValueError, SyntaxError) as error:
            reading = Reading([], unread=[f"it cannot be opened. {error}"])
        self._pictures[data] = reading
        text = "\n\n".join(text for _, text in reading.parts if text.strip())
        causes = reading.unread or ([] if text else ["no text could be made out in it."])
        unread += [f"{place}: {cause}" for cause in causes]
        # Large print in a picture begins no section of the document around it.
        return re.sub(r"(?m)^#{1,6} ", "", text)

    def file(self, name: str, data: bytes, place: str, unread: list[str]) -> list[str]:
        """The texts of its parts."""
        self._files += 1
        if self._depth >= MAX_DEPTH or self._files > MAX_FILES:
            unread.append(f"{place}: only {MAX_FILES} files within a file are read, at most {MAX_DEPTH} deep.")
            return []
        self._depth += 1
        try:
            reading = self.read(name, data, self)
        except Fault as fault:
            reading = Reading([], unread=[fault.message.partition(" These can:")[0]])
        finally:
            self._depth -= 1
        unread += [f"{place}: {cause}" for cause in left_out(reading.unreadable_pages, reading.unread)]
        return [text for _, text in reading.parts]
