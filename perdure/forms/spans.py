"""Places in a text."""

from collections.abc import Iterable

Span = tuple[int, int]


def longest(spans: Iterable[Span]) -> list[Span]:
    """In order, the spans that overlap no longer one: "the day after tomorrow", and not the "tomorrow" in it."""
    taken: set[int] = set()
    kept = []
    for start, end in sorted(set(spans), key=lambda span: (span[0] - span[1], span[0])):
        if start < end and taken.isdisjoint(range(start, end)):
            taken.update(range(start, end))
            kept.append((start, end))
    return sorted(kept)
