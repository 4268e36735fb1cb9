"""A customer's own bookings."""

import sqlite3

from database import transaction
from pydantic import BaseModel

from perdure import Approval, ToolContext, ToolError, tool

_OWN = """
SELECT code, flight, origin, destination, status, iif(status = 'paid', fare, 0) AS refund
FROM bookings JOIN flights ON flight = number WHERE tenant = ? AND user = ?
"""


class Booking(BaseModel):
    code: str
    flight: str
    origin: str
    destination: str
    status: str
    # In pounds, if it were cancelled now.
    refund: int


def _bookings(db: sqlite3.Connection, ctx: ToolContext) -> list[Booking]:
    return [Booking(**row) for row in db.execute(_OWN, (ctx.tenant, ctx.user))]


@tool(effect="read")
def list_bookings(ctx: ToolContext) -> list[Booking]:
    """List this customer's bookings."""
    with transaction() as db:
        return _bookings(db, ctx)


@tool(
    effect="once",
    confirm="Cancel booking {{ code }}, for a refund of £{{ refund }}?",
    approval=Approval(
        "refunds", when="refund > 300", notice="A refund of this size needs a supervisor. I have asked one."
    ),
)
def cancel_booking(code: str, refund: int, ctx: ToolContext) -> str:
    """Cancel one of this customer's bookings, and pay its refund.

    Args:
        code: The booking's code.
        refund: The booking's refund in pounds, as `list_bookings` gives it.
    """
    with transaction() as db:
        booking = next((each for each in _bookings(db, ctx) if each.code == code), None)
        if booking is None or booking.status not in ("paid", "held"):
            raise ToolError("no_booking", f"You have no open booking {code}.")
        # The customer and the supervisor agreed to this amount, so no other may be paid.
        if refund != booking.refund:
            raise ToolError("wrong_refund", f"The refund for {code} is £{booking.refund}.")
        db.execute("UPDATE bookings SET status = 'cancelled' WHERE code = ?", (code,))
        return f"Booking {code} is cancelled, and £{refund} is refunded."
