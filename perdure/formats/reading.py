"""What a reader makes of a file."""

from msgspec import Struct, field

# A page's number, if the format has pages, and its text. No passage spans two parts.
Part = tuple[int | None, str]


class Reading(Struct):
    parts: list[Part]
    # Pages that are pictures in which no text could be made out.
    unreadable_pages: list[int] = field(default_factory=list)
    # Each other part that was left out, and why, such as "Sheet Costs, cell C4: its formula has no saved value."
    unread: list[str] = field(default_factory=list)
