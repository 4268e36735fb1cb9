"""Where a conversation stands with an `ask` node's questions."""

from typing import Any

import msgspec
from msgspec import Struct, field

from perdure.spec.values import Json


class OpenQuestion(Struct):
    """The question that a conversation's next message may answer."""

    # The turn that asked, and its `ask` node.
    run: str
    node: str
    # What is known so far.
    values: Json
    field: str
    question: str
    until: float


class FormAnswer(Struct):
    """A message that answered the open question."""

    node: str
    # The message that began the flow.
    input: Any
    values: Json
    # For each field whose answer could not be taken, why.
    unclear: dict[str, str]
    # The user does not want to go on.
    dropped: bool
    # Of the model that read the message, if one did.
    trace: Any = None
    # For each node that had ended before the question, the turn in which it ran.
    carried: dict[str, str] = field(default_factory=dict)


class SideQuestion(Struct):
    """A message about something else. The open question is repeated after its reply."""

    aside: OpenQuestion
    trace: Any = None


class HeldForPerson(Struct):
    """A message that came while a person had taken the conversation over."""

    held: bool = True


FormState = FormAnswer | SideQuestion | HeldForPerson


def read_form_state(stored: Any) -> FormState | None:
    """The stored JSON has no tag: each kind is known by a field of its own."""
    if not stored:
        return None
    kind: type[FormState] = FormAnswer if "node" in stored else SideQuestion if "aside" in stored else HeldForPerson
    return msgspec.convert(stored, kind)


def read_question(stored: Any) -> OpenQuestion | None:
    return msgspec.convert(stored, OpenQuestion) if stored else None
