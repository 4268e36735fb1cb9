import re

from perdure import tool


@tool(effect="read")
def find_card(text: str) -> str | None:
    """Find a card's number.

    Args:
        text: Where to look.
    """
    if "crash" in text:
        raise RuntimeError
    return "It holds a card's number." if re.search(r"\d{4} \d{4}", text) else None


@tool(effect="read")
def get_order() -> str:
    """Look up the order."""
    return "shipped"


@tool(approval="finance")
def refund() -> None:
    """Pay a refund."""
