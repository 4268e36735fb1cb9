import asyncio
from decimal import Decimal

from perdure import AppContext, Approval, ToolError, on_startup, tool

books = []
busy = set()


@on_startup
def open_books(app: AppContext) -> None:
    books.append(app.data / "books.txt")


@tool(effect="once")
def note(text: str) -> None:
    """Write a line in the books."""
    with books[-1].open("a") as file:
        print(text, file=file)


@tool(effect="once", approval=Approval("finance", when="amount >= 1000"))
async def transfer(payee: str, amount: Decimal) -> None:
    """Pay someone, and note how many payments were under way."""
    if payee.endswith("closed"):
        raise ToolError("closed", "The account is closed.")
    busy.add(payee)
    await asyncio.sleep(0.2 if payee.endswith("slow") else 0)
    with books[-1].open("a") as file:
        print(payee, "paid", len(busy), file=file)
    busy.discard(payee)
