"""Flights, and holding a seat on one."""

import secrets
from datetime import date

from database import transaction

from perdure import ToolContext, ToolError, tool


@tool(effect="read")
def find_flights(origin: str) -> list[dict[str, str | int]]:
    """List the daily flights from a city, with their fares in pounds.

    Args:
        origin: The city's name in English.
    """
    with transaction() as db:
        return [dict(row) for row in db.execute("SELECT * FROM flights WHERE lower(origin) = lower(?)", (origin,))]


@tool(effect="idempotent", confirm="Hold a seat on flight {{ flight }}?")
def hold_seat(flight: str, ctx: ToolContext) -> str:
    """Hold a seat for a day or two, and give its booking's code.

    Args:
        flight: The flight's number, such as PD101.
    """
    with transaction() as db:
        if db.execute("SELECT 1 FROM flights WHERE number = ?", (flight,)).fetchone() is None:
            raise ToolError("no_flight", f"There is no flight {flight}.")
        # A repeat of this call has the same key, and so holds no second seat.
        row = (
            secrets.token_hex(4).upper(),
            ctx.tenant,
            ctx.user,
            flight,
            date.today().isoformat(),
            ctx.idempotency_key,
        )
        db.execute("INSERT INTO bookings VALUES (?, ?, ?, ?, 'held', ?, ?) ON CONFLICT (key) DO NOTHING", row)
        return str(db.execute("SELECT code FROM bookings WHERE key = ?", (ctx.idempotency_key,)).fetchone()["code"])


@tool(effect="idempotent")
def release_holds(before: date, ctx: ToolContext) -> int:
    """Give back the seats that were held and not paid for, and say how many.

    Args:
        before: Holds from earlier days than this are released.
    """
    with transaction() as db:
        stale = "UPDATE bookings SET status = 'released' WHERE tenant = ? AND status = 'held' AND made_on < ?"
        return db.execute(stale, (ctx.tenant, before.isoformat())).rowcount
