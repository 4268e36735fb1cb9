"""A form whose labels stand in small or bold type under the lines that its values are written on."""

from dataclasses import replace

from perdure.formats.layout.geometry import Box, Line, Text, gap_between, into_lines, line_text
from perdure.formats.layout.tables import is_value

MAX_CAPTION = 50


def with_captions(phrases: list[Text], rules: list[Box]) -> list[Text]:
    """Joins each such value to its label. Read as a table, a label would name the value below it instead."""
    across = [rule for rule in rules if rule.width > rule.height]
    fields: dict[Text, Line] = {}
    taken: set[Text] = set()
    lines = into_lines(phrases) if across else []
    for values, captions, below in reversed(list(zip(lines, lines[1:], [*lines[2:], []], strict=False))):
        # Over a row that has no labels of its own, they are a table's header.
        is_close = len(below) > 1 and gap_between(captions, below) < 3 * captions[0].height
        if taken.isdisjoint(captions) and not (is_close and taken.isdisjoint(below)):
            found = _fields(values, captions, across)
            fields |= found
            taken.update(*found.values())
    return [
        replace(text, text=f"{text.text.rstrip(':')}: {line_text(fields[text])}") if text in fields else text
        for text in phrases
        if text not in taken
    ]


def _fields(values: Line, captions: Line, rules: list[Box]) -> dict[Text, Line]:
    """Nothing unless there are several, and figures only above the line, since a header is also ruled off."""
    if min(len(values), len(captions)) < 2 or any(letter.isdigit() for letter in line_text(captions)):
        return {}
    fields: dict[Text, Line] = {}
    for value in values:
        caption = max(captions, key=value.overlap)
        if _is_written_over(value, caption, rules):
            fields.setdefault(caption, []).append(value)
    written = [value for line in fields.values() for value in line]
    is_form = len(fields) > 1 and len(written) >= 0.7 * len(values) and any(is_value(text.text) for text in written)
    return fields if is_form else {}


def _is_written_over(value: Text, caption: Text, rules: list[Box]) -> bool:
    is_set_off = caption.bold or caption.height <= 0.85 * value.height
    if value.bold or value.score < 1 or not is_set_off or len(caption.text) > MAX_CAPTION:
        return False
    if caption.top - value.bottom > caption.height or value.overlap(caption) < -caption.height:
        return False
    return any(value.middle < rule.top < caption.middle and rule.overlap(value) > 0 for rule in rules)
