"""The geometry of a bar chart."""

from collections.abc import Sequence
from math import floor, log10
from typing import Literal

from perdure.spec.data.replies.overviews import Interval

WIDTH = 300
HEIGHT = 100


def draw(
    series: Sequence[Interval], field: Literal["runs", "failed", "tokens", "mean_ms", "open"]
) -> dict[str, object]:
    """`top` is the round number that the full height stands for."""
    highest = max(max((float(point[field] or 0) for point in series), default=0), 2)
    unit = 10 ** floor(log10(highest))
    top = next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= highest)
    pitch = WIDTH / len(series)
    bars = []
    for at, point in enumerate(series):
        value = point[field]
        height = max(1.5, HEIGHT * value / top) if value else 0
        box = {"x": round((at + 0.15) * pitch, 1), "width": round(0.7 * pitch, 1), "height": round(height, 1)}
        bars.append(box | {"y": round(HEIGHT - height, 1), "value": value, "at": point["at"]})
    return {"top": top, "bars": bars}
