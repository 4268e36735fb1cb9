"""The geometry of a bar chart."""

from collections.abc import Sequence
from math import floor, log10

from perdure.spec.values import Json

WIDTH = 300
HEIGHT = 100


def draw(series: Sequence[Json], field: str) -> Json:
    """`top` is the round number that the full height stands for."""
    highest = max(max((float(point[field] or 0) for point in series), default=0), 2)
    unit = 10 ** floor(log10(highest))
    top = next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= highest)
    pitch = WIDTH / len(series)
    bars = []
    for at, point in enumerate(series):
        height = max(1.5, HEIGHT * float(point[field]) / top) if point[field] else 0
        box = {"x": round((at + 0.15) * pitch, 1), "width": round(0.7 * pitch, 1), "height": round(height, 1)}
        bars.append(box | {"y": round(HEIGHT - height, 1), "value": point[field], "at": point["at"]})
    return {"top": top, "bars": bars}
