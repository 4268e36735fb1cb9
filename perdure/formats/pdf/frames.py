"""From a PDF's coordinates to those of its page, turned so that some text reads upright."""

from dataclasses import dataclass

from perdure.formats.layout.geometry import Box

# Left, bottom, right and top, with y growing upwards.
Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class Frame:
    page: Rectangle
    # Quarter turns clockwise.
    turns: int

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        x0, y0, x1, y1 = self.page
        if self.turns == 0:
            return Box(left - x0, y1 - top, right - x0, y1 - bottom)
        if self.turns == 1:
            return Box(bottom - y0, left - x0, top - y0, right - x0)
        if self.turns == 2:
            return Box(x1 - right, bottom - y0, x1 - left, top - y0)
        return Box(y1 - top, x1 - right, y1 - bottom, x1 - left)

    def rectangle(self, box: Box) -> Rectangle:
        x0, y0, x1, y1 = self.page
        return [
            (x0 + box.left, y1 - box.bottom, x0 + box.right, y1 - box.top),
            (x0 + box.top, y0 + box.left, x0 + box.bottom, y0 + box.right),
            (x1 - box.right, y0 + box.top, x1 - box.left, y0 + box.bottom),
            (x1 - box.bottom, y1 - box.right, x1 - box.top, y1 - box.left),
        ][self.turns]

    @property
    def outline(self) -> Box:
        return self.box(*self.page)
