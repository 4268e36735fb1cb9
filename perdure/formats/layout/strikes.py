"""Marking words that a line is drawn through, such as an old price or a deleted clause."""

from bisect import bisect_left
from dataclasses import replace

from perdure.formats.layout.geometry import Box, Text

# How far from a rule, in points, the middle of a word that it strikes may be.
_REACH = 6


def with_strikes(words: list[Text], rules: list[Box]) -> list[Text]:
    """Each struck word as `~~word~~`. OCR does not place its words well enough to tell."""
    exact = sorted((word for word in words if word.score == 1), key=lambda word: word.middle)
    middles = [word.middle for word in exact]
    struck: set[Text] = set()
    for rule in rules:
        if rule.width > 3 * rule.height:
            near = exact[bisect_left(middles, rule.middle - _REACH) : bisect_left(middles, rule.middle + _REACH)]
            struck.update(_struck_by(rule, near))
    return [replace(word, text=f"~~{word.text}~~") if word in struck else word for word in words]


def _struck_by(rule: Box, words: list[Text]) -> list[Text]:
    """A table's rule or a chart's axis may cross words too, but it does not begin and end with them."""
    crossed = [
        word
        for word in words
        if 0.4 < (rule.middle - word.top) / max(word.height, 1) < 0.68 and rule.overlap(word) > 0.7 * word.width
    ]
    if not crossed:
        return []
    slack = 0.6 * crossed[0].height
    begins = min(word.left for word in crossed) - rule.left < slack
    ends = rule.right - max(word.right for word in crossed) < slack
    return crossed if begins and ends and sum(word.width for word in crossed) > 0.6 * rule.width else []
