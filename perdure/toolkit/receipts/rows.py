"""A line of a receipt."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from perdure.formats.layout.geometry import Text, merged


@dataclass
class Row:
    text: str
    # The least confidence that the OCR had in any part of it, or 1 for a PDF's own text.
    score: float = 1
    # Its parts with their places, from left to right.
    phrases: list[Text] = field(default_factory=list)

    def blocks(self) -> list[Text]:
        """Its parts that stand far enough apart to belong to different blocks of the page."""
        if not self.phrases:
            return [Text(0, 0, 1, 1, self.text, score=self.score)]
        blocks = self.phrases[:1]
        for phrase in self.phrases[1:]:
            last = blocks[-1]
            if phrase.left - last.right > (1 if self.score == 1 else 3) * phrase.height:
                blocks.append(phrase)
            else:
                blocks[-1] = merged([last, phrase], f"{last.text} {phrase.text}")
        return blocks


def in_column(block: Text, rows: list[Row]) -> Iterator[Text]:
    """The blocks that follow on from one, up or down as the rows are ordered, until there is a gap."""
    for row in rows:
        for other in row.blocks():
            if block.overlap(other) > 0:
                if abs(other.middle - block.middle) > 3 * max(block.height, other.height):
                    return
                yield other
                block = other
                break
