"""What a conversation's user said and was told just before a turn."""

import msgspec
from sqlalchemy import bindparam, select

from perdure.spec.data.messages import Message
from perdure.store.tables import messages
from perdure.store.transaction import Tx
from perdure.store.work.history import visible_messages
from perdure.store.work.runs import Run

# Room for the turn's own messages, and for those that came while it waited.
LATER_MESSAGES = 8

_NEWEST = (
    select(messages.c.run_id, messages.c.body)
    .where(messages.c.thread_id == bindparam("thread"), messages.c.type.in_(("input", "reply")))
    .order_by(messages.c.seq.desc())
    .limit(bindparam("limit"))
)


def before(tx: Tx, run: Run, limit: int) -> list[Message]:
    """At most `limit` inputs and replies, oldest first. Empty if the conversation has long moved on from the turn."""
    rows = tx.rows(_NEWEST, thread=run.thread_id, limit=limit + LATER_MESSAGES)[::-1]
    opening = next((at for at, row in enumerate(rows) if row.run_id == run.id), 0)
    return [msgspec.convert(row.body, Message) for row in rows[:opening][-limit:]]


def follows_directly(tx: Tx, asker: Run, run: Run) -> bool:
    """Whether the turn's message comes straight after the asker's reply, with nothing said between them."""
    last_two = [(message.run_id, message.type) for message in visible_messages(tx, run.thread_id, 0, 2, True)]
    return last_two == [(run.id, "input"), (asker.id, "reply")]
