"""What each audience is shown of messages, events and errors: a customer, a member of staff, or a model.

The store holds everything. Whatever leaves it for a reader passes through here.
"""

from dataclasses import dataclass
from typing import cast

from msgspec import structs

from perdure.spec.data import events
from perdure.spec.data.events import Event
from perdure.spec.data.messages import Message, ToolCall
from perdure.spec.data.replies import Confirmation, ErrorInfo, Turn
from perdure.spec.data.replies.conversations import StoredMessage, ToolCallView
from perdure.spec.errors import extended
from perdure.spec.scalars import TOP_LEVEL
from perdure.spec.values import decode
from perdure.spec.wording import choose

# The field of a stored error that holds what a customer may be told. An error with none is internal.
FOR_CUSTOMER = "for_customer"
_INTERNAL = {"en": "Something went wrong on our side.", "zh": "我们这边出了点问题。"}


@dataclass(frozen=True)
class Audience:
    is_customer: bool
    level: int = TOP_LEVEL

    def sees_tool_values(self, level: int, show_user: bool) -> bool:
        """`level` is that of the role which made the call, and `show_user` the tool's own option."""
        return level <= self.level and (show_user or not self.is_customer)

    def without_values(self) -> "Audience":
        """Below every role's level, so that it is shown no tool's values and no plan."""
        return Audience(self.is_customer, level=-1)


CUSTOMER = Audience(is_customer=True)


def with_wording(stored: ErrorInfo, locale: str) -> ErrorInfo:
    return extended(stored, **{FOR_CUSTOMER: choose(_INTERNAL, locale)} | wording_of(stored))


def wording_of(stored: ErrorInfo) -> dict[str, str]:
    """To pass on with an error that is told again in other words."""
    return {name: str(text) for name, text in stored.items() if name == FOR_CUSTOMER}


def followed_by(stored: ErrorInfo, sentence: str) -> ErrorInfo:
    """With one more sentence for the customer."""
    return extended(stored, **{FOR_CUSTOMER: f"{error(CUSTOMER, stored)['message']} {sentence}"})


def error(audience: Audience, stored: ErrorInfo) -> ErrorInfo:
    if audience.is_customer:
        return {"code": stored["code"], "message": wording_of(stored).get(FOR_CUSTOMER, _INTERNAL["en"])}
    return cast(ErrorInfo, {name: value for name, value in stored.items() if name != FOR_CUSTOMER})


def turn(audience: Audience, stored: Turn) -> Turn:
    return {**stored, "error": stored["error"] and error(audience, stored["error"])}


def event(audience: Audience, stored: Event) -> Event:
    body = stored.body
    match body:
        case events.TurnChanged():
            body = structs.replace(body, turn=turn(audience, body.turn))
        case events.ToolCalled() if not audience.sees_tool_values(body.level, body.show_user):
            body = structs.replace(body, arguments=None)
        case events.PlanUpdated() if body.level > audience.level:
            body = structs.replace(body, steps=None)
    return Event(stored.seq, stored.run_id, body)


def message(audience: Audience, stored: Message) -> StoredMessage:
    def shown(call: ToolCall) -> ToolCallView:
        is_open = audience.sees_tool_values(stored.level, call.show_user)
        return {"id": call.id, "name": call.name, "arguments": decode(call.arguments) if is_open else {}}

    assert stored.type in ("input", "reply", "tool_calls", "tool_result", "notice")  # Others are for the model alone.
    is_tools = stored.type in ("tool_calls", "tool_result")
    hidden = is_tools and not audience.sees_tool_values(stored.level, stored.show_user)
    view: StoredMessage = {
        "id": stored.seq,
        "turn_id": stored.run_id,
        "role": stored.role,
        "type": stored.type,
        "sender": stored.sender,
        "content": "" if hidden else stored.content,
        "tool_calls": [shown(call) for call in stored.tool_calls],
        "tool_call_id": stored.tool_call_id,
        "citations": stored.citations,
        "partial": stored.partial,
        "hidden": hidden,
        "metadata": stored.metadata,
        "created_at": stored.created_at,
    }
    if stored.confirmation:
        view["confirmation"] = cast(Confirmation, stored.confirmation)
    return view


def for_model(earlier: list[Message], caller_level: int) -> list[Message]:
    """Earlier turns, without the calls that were made with more permission than this turn's caller has."""
    if caller_level == TOP_LEVEL:
        return earlier
    return [m for m in earlier if (m.level if m.acting_level is None else m.acting_level) <= caller_level]
