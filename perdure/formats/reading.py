"""What a reader makes of a file."""

from collections.abc import Sequence

from msgspec import Struct, field

from perdure.spec.values import preview

# A page's number, if the format has pages, and its text. No passage spans two parts.
Part = tuple[int | None, str]


class Reading(Struct):
    parts: list[Part]
    # Pages that are pictures in which no text could be made out.
    unreadable_pages: list[int] = field(default_factory=list)
    # Each other part that was left out, and why, such as "Sheet Costs, cell C4: its formula has no saved value."
    unread: list[str] = field(default_factory=list)


def left_out(unreadable_pages: Sequence[int] = (), unread: Sequence[str] = ()) -> list[str]:
    """All that was not read, as sentences."""
    pages = preview(", ".join(map(str, unreadable_pages)))
    return [f"No text could be made out on page {pages}.", *unread] if pages else list(unread)
