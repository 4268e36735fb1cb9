"""Where a conversation stands with the question that it was last asked: an `ask` node's, or a tool's `confirm`."""

from typing import Any

import msgspec
from msgspec import Struct, field

from perdure.spec.data.replies import Confirmation
from perdure.spec.values import Json


class HeldCall(Struct):
    """A tool call that waits for the customer to agree to it."""

    id: str
    tool: str
    # As the customer was shown them, and as they were before middleware and validators.
    arguments: Json
    given: Json
    # For a model's call: the role, and the round in which the next turn is to make it.
    role: str | None = None
    round: int = 0

    def shown(self) -> Confirmation:
        return {"id": self.id, "tool": self.tool, "arguments": self.arguments}


class OpenQuestion(Struct):
    """The question that a conversation's next message may answer."""

    # The turn that asked, and its node.
    run: str
    node: str
    # What is known so far.
    values: Json
    field: str
    question: str
    until: float
    held: HeldCall | None = None
    # The form that a confirmation interrupted, which opens again afterwards.
    resumes: "OpenQuestion | None" = None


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
    # The call that the message agreed to.
    confirmed: HeldCall | None = None
    # The form that the confirmation had interrupted.
    resumes: OpenQuestion | None = None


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
