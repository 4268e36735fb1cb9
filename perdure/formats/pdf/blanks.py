"""What was written on a form's blank lines. It is often set higher or larger than the label that it belongs to."""

from bisect import bisect_left
from dataclasses import replace

from perdure.formats.layout.geometry import Box, Layer, Text
from perdure.formats.layout.phrases import into_phrases

MAX_BLANKS = 500


def drawn_blanks(words: list[Text], rules: list[Box]) -> list[Text]:
    """The rules that begin at the foot of a label with a colon."""
    labels = [word for word in words if word.text.endswith((":", "："))]
    across = [rule for rule in rules if rule.width > rule.height]
    if len(labels) > MAX_BLANKS or len(across) > MAX_BLANKS:
        return []
    return [
        replace(label, left=rule.left, right=rule.right)
        for label in labels
        for rule in across
        if -1 < rule.left - label.right < 1.5 * label.height and abs(rule.middle - label.bottom) < 0.3 * label.height
    ]


def seated(words: list[Text], blanks: list[Text]) -> list[Text]:
    """The words, with those on each blank set in its place, as part of its line."""
    if not blanks or len(blanks) > MAX_BLANKS:
        return words
    ordered = sorted(words, key=lambda word: word.bottom)
    taken: set[Text] = set()
    entries = []
    for blank in blanks:
        size = blank.height
        first = bisect_left(ordered, blank.top + 0.15 * size, key=lambda word: word.bottom)
        last = bisect_left(ordered, blank.bottom + 0.4 * size, key=lambda word: word.bottom)
        near = [word for word in ordered[first:last] if word not in taken]
        written = [word for word in near if blank.overlap(word) > 0.5 * word.width]
        labels = [word for word in near if word not in written and abs(word.bottom - blank.bottom) < 0.2 * size]
        # A line with no words beside it only underlines a sum, or is there to sign on.
        if not written or not any(blank.overlap(label) > -1.5 * size for label in labels):
            continue
        # Several phrases are the cells of a row.
        phrase, *others = into_phrases(Layer(written))
        if not others:
            taken.update(written)
            entries.append(_entry(phrase, blank, labels))
    return [*(word for word in words if word not in taken), *entries]


def _entry(phrase: Text, blank: Text, labels: list[Text]) -> Text:
    """It fills the blank, so that the line's words go on after it with no gap."""
    space = 0.2 * blank.height
    left = max([blank.left, *(label.right for label in labels if label.centre < phrase.centre)]) + space
    right = min([blank.right, *(label.left for label in labels if label.centre > phrase.centre)]) - space
    return replace(blank, left=left, right=max(right, left + space), text=phrase.text, bold=False, space_end=None)
