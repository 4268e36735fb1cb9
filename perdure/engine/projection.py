"""What each audience is shown of messages, events and errors: a customer, a member of staff, or a model.

The store holds everything. Whatever leaves it for a reader passes through here.
"""

from dataclasses import dataclass

from msgspec import structs

from perdure.spec.messages import Message, ToolCall
from perdure.spec.scalars import TOP_LEVEL
from perdure.spec.values import Json, decode
from perdure.spec.wording import choose
from perdure.store.live import Event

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


CUSTOMER = Audience(is_customer=True)


def with_wording(stored: Json, locale: str) -> Json:
    return {FOR_CUSTOMER: choose(_INTERNAL, locale)} | stored


def wording_of(stored: Json) -> Json:
    """To pass on with an error that is told again in other words."""
    return {FOR_CUSTOMER: stored[FOR_CUSTOMER]} if FOR_CUSTOMER in stored else {}


def error(audience: Audience, stored: Json) -> Json:
    if audience.is_customer:
        return {"code": stored["code"], "message": stored.get(FOR_CUSTOMER, _INTERNAL["en"])}
    return {name: value for name, value in stored.items() if name != FOR_CUSTOMER}


def turn(audience: Audience, stored: Json) -> Json:
    """`stored` is from `Run.as_turn`."""
    return {"effects": []} | stored | {"error": stored["error"] and error(audience, stored["error"])}


def event(audience: Audience, stored: Event) -> Event:
    data = stored.data
    if stored.type.startswith("turn."):
        data = turn(audience, data)
    elif stored.type == "tool.called" and not audience.sees_tool_values(data["level"], data.get("show_user", False)):
        data = data | {"arguments": None}
    elif stored.type == "plan.updated" and data["level"] > audience.level:
        data = data | {"steps": None}
    return stored if data is stored.data else structs.replace(stored, data=data)


def message(audience: Audience, stored: Message) -> Json:
    def shown(call: ToolCall) -> Json:
        is_open = audience.sees_tool_values(stored.level, call.show_user)
        return {"id": call.id, "name": call.name, "arguments": decode(call.arguments) if is_open else {}}

    is_tools = stored.type in ("tool_calls", "tool_result")
    hidden = is_tools and not audience.sees_tool_values(stored.level, stored.show_user)
    same = ("role", "type", "sender", "tool_call_id", "citations", "partial", "metadata", "created_at")
    return {name: getattr(stored, name) for name in same} | {
        "id": stored.seq,
        "turn_id": stored.run_id,
        "content": "" if hidden else stored.content,
        "tool_calls": [shown(call) for call in stored.tool_calls],
        "hidden": hidden,
    }


def for_model(earlier: list[Message], caller_level: int) -> list[Message]:
    """Earlier turns, without the calls that were made with more permission than this turn's caller has."""
    if caller_level == TOP_LEVEL:
        return earlier
    return [m for m in earlier if (m.level if m.acting_level is None else m.acting_level) <= caller_level]
