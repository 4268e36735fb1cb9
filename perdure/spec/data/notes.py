"""A conversation's notes: what outlives the window of messages that a model is shown."""

from decimal import Decimal
from typing import TypedDict


class KnownEntity(TypedDict):
    value: str | None
    confidence: int | Decimal
    # The number of the turn that it was learnt from.
    turn: int


class SummaryRequest(TypedDict):
    model: str
    # The bytes and the turns that the role's window has room for.
    room: int
    turns: int | None


class MessageOrigin(TypedDict):
    """The message from another role or flow that began a run."""

    type: str
    sender: str
    hops: int
    # The id of the work that caused the first message of its line.
    chain: str


class Starter(TypedDict):
    """The step that began a background run."""

    run: str
    node: str


class Pending(TypedDict):
    """An earlier turn that was waiting for a person when this one began."""

    turn: int
    run: str
    # The tools, or else the nodes, whose reviews it waits for.
    subject: str


class Told(TypedDict):
    """What the customer was last told of a turn's wait, and the reviews that this covered."""

    text: str
    reviews: list[str]


class Notes(TypedDict, total=False):
    entities: dict[str, KnownEntity]
    # Of the messages up to number `through`.
    summary: str
    through: int
    # The last message in which a model has looked for entities.
    read: int
    # A summary that is still to be made.
    wanted: SummaryRequest | None
    # The snapshot of memory that the conversation began from.
    snapshot: str
    # For each `flow.node`, the role that it has been handed to.
    roles: dict[str, str]
    # The run that waits for a person to join.
    handover: str | None
    # These three are a turn's own. It is `overtaken` once it has been set aside for later turns.
    pending: list[Pending]
    told: Told | None
    overtaken: bool
    # The flow to start when the run has ended.
    finally_flow: str
    message: MessageOrigin
    started_by: Starter
