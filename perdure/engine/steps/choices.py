"""The `choices` of an `ask` node: what each field offers, and which of it the conversation has already named."""

from typing import Any

from perdure.engine.steps.context import RunContext, StepContext
from perdure.engine.steps.history import history_for
from perdure.forms.fields import Field
from perdure.forms.options import Option, Options
from perdure.rag.search import followups
from perdure.spec.errors import Invalid
from perdure.spec.nodes import AskNode, Choices
from perdure.spec.schemas import fields_of
from perdure.spec.templates.language import names_in, render
from perdure.spec.values import Json, normalized

MAX_CHOICES = 1000


async def offered(ctx: RunContext, name: str, node: AskNode) -> dict[str, Options]:
    fields = fields_of(ctx.version.schema_of(node.ask))
    found = {}
    for field, choices in node.choices.items():
        scope = await ctx.scope(names_in(choices.from_), ctx.flow.ancestors[name])
        items = normalized(render(choices.from_, scope))
        if not isinstance(items, list) or len(items) > MAX_CHOICES:
            raise Invalid([(f"choices.{field}.from", f"must give a list of at most {MAX_CHOICES:,} items")])
        found[field] = Options(Field(field, fields[field]), [_option(field, choices, item) for item in items])
    return found


def _option(field: str, choices: Choices, item: Any) -> Option:
    keys = item if isinstance(item, dict) else {}
    value = keys.get(choices.value) if choices.value else item
    if not isinstance(value, str | int):
        cause = "must name a field that each item has, and that holds a text or a whole number"
        raise Invalid([(f"choices.{field}.value", cause)])
    given = [keys.get(key) or [] for key in choices.names]
    return Option(value, [str(name) for each in given for name in (each if isinstance(each, list) else [each])])


def narrowed(schema: Json, offers: dict[str, Options]) -> Json:
    """The schema as the form reads it. A field with a pattern also takes values that are not offered."""
    fields = fields_of(schema)
    for name, options in offers.items():
        if "pattern" not in fields[name]:
            fields[name] = {"description": fields[name].get("description", ""), "enum": options.values}
    return schema | {"properties": fields} if offers else schema


def not_offered(schema: Json, offers: dict[str, Options], values: Json) -> list[str]:
    """The fields whose value, which may have come as data, is none of their choices."""
    fields = fields_of(schema)
    closed = [name for name in offers if name in values and "pattern" not in fields[name]]
    return [name for name in closed if values[name] not in offers[name].values]


async def already_named(ctx: StepContext, options: Options, text: str) -> Any | None:
    """The option that `text` names; else the one that the rest of its message, or the conversation, last named."""
    message = ctx.input["content"]
    history = await history_for(ctx, message)
    shown = [each.text for each in reversed(history) if each.role == "assistant"]
    for said in (text, message):
        if options.is_meant_in(said):
            return options.meant_in(said, shown)
    # "It" may reach far back. A message with no such word goes on only from the last two exchanges.
    earlier = history if followups.leans(text) else history[-4:]
    latest = next((each.text for each in reversed(earlier) if options.is_named_in(each.text)), None)
    return options.meant_in(latest) if latest else None
