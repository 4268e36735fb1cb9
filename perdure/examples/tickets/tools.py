"""A quality rule, and a ticket system in SQLite."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from perdure import AppContext, ToolContext, on_startup, tool

# In UTF-8, this is about six English words or ten Chinese characters.
LEAST_BYTES = 30
_places: dict[str, Path] = {}


class Report(BaseModel):
    topic: str
    text: str


class Quality(BaseModel):
    actionable: bool
    title: str = ""
    question: str = ""


@on_startup
def open_tickets(app: AppContext) -> None:
    _places["tickets"] = app.data / "tickets.db"
    with closing(sqlite3.connect(_places["tickets"])) as db:
        db.execute(
            "CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, key UNIQUE, tenant, user, topic, title, text)"
        )


@tool(effect="read")
def check_report(report: Report, judged: Quality | None) -> Quality:
    """Decide whether a report says enough.

    Args:
        report: The report.
        judged: The model's view, if there is one.
    """
    return judged or Quality(actionable=len(report.text.encode()) >= LEAST_BYTES, title=report.text[:60])


@tool(effect="idempotent")
def create_ticket(topic: str, title: str, text: str, ctx: ToolContext) -> dict[str, str]:
    """Open a ticket for this customer.

    Args:
        topic: What kind of report it is.
        title: A short title.
        text: The customer's words.
    """
    with closing(sqlite3.connect(_places["tickets"], timeout=20)) as db, db:
        row = (ctx.idempotency_key, ctx.tenant, ctx.user, topic, title, text)
        db.execute("INSERT OR IGNORE INTO tickets VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        (number,) = db.execute("SELECT id FROM tickets WHERE key = ?", (ctx.idempotency_key,)).fetchone()
    return {"number": f"T-{1000 + number}"}
