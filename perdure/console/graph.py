"""Laying a flow out in rows, from top to bottom."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import fmean

from perdure.spec.data.replies.timeline import EdgeView, NodeView
from perdure.spec.flows import INPUT

BOX_WIDTH = 132
BOX_HEIGHT = 44
LANE_WIDTH = 4
GAP = 14
ROW_HEIGHT = 76


def lay_out(nodes: Sequence[NodeView], edges: Sequence[EdgeView]) -> dict[str, object]:
    """`nodes` are in topological order. An edge that skips a row gets a lane in it, and so crosses no box."""
    depth: dict[Hashable, int] = {INPUT: 0}
    sources = defaultdict(list)
    for edge in edges:
        sources[edge["target"]].append(edge["source"])
    for node in nodes:
        depth[node["name"]] = 1 + max(depth[source] for source in sources[node["name"]])
    routes: list[list[Hashable]] = []
    above = defaultdict(list)
    for edge in edges:
        lanes = [
            (edge["source"], edge["target"], row) for row in range(depth[edge["source"]] + 1, depth[edge["target"]])
        ]
        depth |= {lane: lane[2] for lane in lanes}
        routes.append([edge["source"], *lanes, edge["target"]])
        for upper, lower in pairwise(routes[-1]):
            above[lower].append(upper)

    centre: dict[Hashable, float] = {}
    half = {place: (BOX_WIDTH if isinstance(place, str) else LANE_WIDTH) / 2 for place in depth}
    for row in range(max(depth.values()) + 1):
        # Each goes under what leads to it, pushed aside as far as it must be; then the row is moved back as one.
        wanted = {p: fmean([centre[upper] for upper in above[p]] or [0]) for p in depth if depth[p] == row}
        right = -float("inf")
        for place in sorted(wanted, key=wanted.__getitem__):
            centre[place] = max(wanted[place], right + GAP + half[place])
            right = centre[place] + half[place]
        drift = fmean(centre[place] - wanted[place] for place in wanted)
        centre |= {place: centre[place] - drift for place in wanted}
    left = min(centre[place] - half[place] for place in centre) - 2
    x = {place: round(value - left) for place, value in centre.items()}
    y = {place: row * ROW_HEIGHT + 2 for place, row in depth.items()}

    def path(route: list[Hashable]) -> str:
        parts = [f"M{x[route[0]]} {y[route[0]] + BOX_HEIGHT}"]
        for upper, lower in pairwise(route):
            middle = (y[upper] + BOX_HEIGHT + y[lower]) // 2
            parts.append(f"V{y[upper] + BOX_HEIGHT}C{x[upper]} {middle} {x[lower]} {middle} {x[lower]} {y[lower]}")
        return "".join(parts)

    boxes: list[NodeView] = [{"name": INPUT, "label": "", "status": "completed"}, *nodes]
    drawn = [{**edge, "path": path(route)} for edge, route in zip(edges, routes, strict=True)]
    return {
        "width": round(max(x[place] + half[place] for place in x)) + 2,
        "height": max(y.values()) + BOX_HEIGHT + 2,
        "box": {"width": BOX_WIDTH, "height": BOX_HEIGHT},
        "nodes": [{**box, "x": x[box["name"]] - BOX_WIDTH // 2, "y": y[box["name"]]} for box in boxes],
        "edges": sorted(drawn, key=lambda edge: bool(edge["fired"])),
    }
