"""What a role is told: its instructions, this turn's values and passages, and the conversation so far."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from perdure.engine import projection
from perdure.engine.agent import plans, skills
from perdure.engine.agent.attachments import Attachments, given_to
from perdure.engine.agent.numbering import number_results, reserve_numbers
from perdure.engine.nodes.handover import is_person_awaited
from perdure.engine.nodes.memory import recalled_for
from perdure.engine.nodes.retrieve import passages_within
from perdure.engine.pending.transcript import in_whole_turns, with_said_since
from perdure.engine.steps.context import StepContext
from perdure.llm import citations
from perdure.llm.citations import Sources
from perdure.llm.prompt import Prompt, window_bytes
from perdure.spec.app import Role
from perdure.spec.data.messages import Message, text_of
from perdure.spec.nodes import RoleNode
from perdure.spec.templates.language import as_text, names_in, render_text
from perdure.spec.values import Json, dumps
from perdure.store.work import transcripts


@dataclass
class Briefing:
    prompt: Prompt
    sources: Sources
    # Everything that has been said in this run, by any role.
    transcript: list[Message]
    values: Any
    # It draws on memory.
    personal: bool


async def brief(ctx: StepContext, node: RoleNode, name: str, handover: Json | None) -> Briefing:
    """`name` is the role that answers, which after a handoff is not the node's own."""
    role = ctx.version.app.roles[name]
    run = ctx.run
    values = await _values(ctx, node)
    memory, cases = await recalled_for(ctx, name, text_of(run.input) if run.conversation else as_text(values))
    room = window_bytes(ctx.version.app.model(role.model))
    before, transcript, later = transcripts.split(await ctx.services.transcripts.recent(run, room), run)
    pending = run.notes.get("pending", [])

    sources = Sources()
    earlier = _earlier(ctx, name, in_whole_turns(before, {turn["run"] for turn in pending}), sources)
    shown = await _numbered_values(ctx, values, sources)
    is_given_passages = bool(sources.ids)
    current = number_results(_current(ctx, name, transcript), sources)
    current, said_since = with_said_since(current, later)
    if run.conversation is None:
        current.insert(0, await _opening(ctx, name, values, shown))

    summed_up = run.notes.get("through", 0)
    attachments = Attachments(ctx, room, summed_up)
    said = await attachments.read([_dated(ctx, message) for message in (*earlier, *current)])
    earlier = [message for message in said[: len(earlier)] if message.seq > summed_up]
    current = said[-len(current) :] if current else []
    sources.quotable = [text for m in said if m.role != "assistant" for text in (text_of(m.content), *m.documents)]

    personal = {
        "Known from this conversation": {key: value for key, value in ctx.entities.items() if value is not None},
        "Remembered from before": {} if "memory" in names_in(role.instructions) else _filled(memory),
        "Handed over to you": handover,
        "Under way": await is_person_awaited(ctx) and "A person has been asked for, and has not joined yet.",
        "Requests that are waiting for a person": [
            {"turn": turn["turn"], "about": turn["subject"]} for turn in pending
        ],
        "Said while this turn waited for a person": said_since,
        "You are answering this message": _message_answered(ctx),
        "Similar cases in which a person corrected you": cases,
        "Found in the attached files": await attachments.passages(said),
    }
    data = personal | {"Use this": shown if run.conversation and node.with_ is not None else None}
    context = [f"{label}: {as_text(value)}" for label, value in _filled(data).items()]
    if is_given_passages and not role.output and not _always_cites(role):
        context.append(citations.INSTRUCTION)

    prompt = Prompt(
        role=name,
        instructions=await _instructions(ctx, name, values, memory),
        context="\n".join(context),
        earlier=earlier,
        current=current,
        tools=[ctx.version.tools[tool].as_function() for tool in ctx.offered_to(name)],
        window=role.window,
        summary=run.notes.get("summary", ""),
        schema=ctx.version.schema_of(role.output) if role.output else None,
    )
    is_personal = bool(_filled(personal) or _filled(memory) or prompt.summary)
    return Briefing(prompt, sources, transcript, values, is_personal)


def _filled(values: Json) -> Json:
    return {name: value for name, value in values.items() if value}


def _always_cites(role: Role) -> bool:
    return bool(role.knowledge_scope or role.knowledge) and not role.output


async def _instructions(ctx: StepContext, name: str, values: Any, memory: Json) -> str:
    """Nothing is added here that could differ from one turn to the next."""
    role = ctx.version.app.roles[name]
    given = values if isinstance(values, dict) else {}
    # An app may pass a `today` of its own.
    own_clock = {key: given[key] for key in ctx.clock if key in given}
    scope = given | await ctx.scope((), ()) | {"metadata": ctx.run.metadata, "memory": memory} | own_clock
    parts = [render_text(role.instructions, scope).strip(), skills.catalogue(ctx.version, name)]
    if role.plan:
        parts.append(plans.INSTRUCTION)
    if role.publishes:
        parts.append(f"You may publish messages of these types: {', '.join(role.publishes)}.")
    if _always_cites(role):
        parts.append(citations.INSTRUCTION)
    if role.output:
        parts.append(f"Answer with only JSON that fits this schema:\n{dumps(ctx.version.schema_of(role.output))}")
    return "\n\n".join(filter(None, parts))


def _dated(ctx: StepContext, message: Message) -> Message:
    if message.type != "input":
        return message
    is_earlier = message.run_id not in ("", ctx.run.id)
    zone = (message.timezone or ctx.version.app.timezone) if is_earlier else ctx.timezone
    sent = datetime.fromtimestamp(message.created_at, ZoneInfo(zone)) if is_earlier else ctx.now
    return structs.replace(message, day=f"{sent:%A %Y-%m-%d} in the user's time zone, {zone}")


def _message_answered(ctx: StepContext) -> Json | None:
    run = ctx.run
    if run.parent_id or not run.hops:
        return None
    return {name: value for name, value in run.notes["message"].items() if name != "chain"}


def _earlier(ctx: StepContext, name: str, messages: list[Message], sources: Sources) -> list[Message]:
    """A role sees its own calls only, since another's may be above its level. Their numbers stay taken all the same."""
    reserve_numbers(messages, sources)
    allowed = projection.for_model(messages, ctx.run.requester.level)
    others = {(m.run_id, m.node, m.round) for m in allowed if m.tool_calls and m.sender != name}
    own = [m for m in allowed if m.role != "tool" or (m.run_id, m.node, m.round) not in others]
    numbered = number_results(own, sources)
    sources.begin_turn()
    return numbered


def _current(ctx: StepContext, name: str, transcript: list[Message]) -> list[Message]:
    of_node = [m for m in transcript if m.node == ctx.step.node and m.type not in ("reasoning", "declined")]
    others = {m.round for m in of_node if m.tool_calls and m.sender != name}
    return [m for m in transcript if m.type == "input"] + [m for m in of_node if m.round not in others]


async def _numbered_values(ctx: StepContext, values: Any, sources: Sources) -> Any:
    shown = sources.numbered(values)
    if isinstance(shown, dict):
        text = "\n".join(value for value in values.values() if isinstance(value, str))
        if quoted := passages_within(ctx, await ctx.inputs(), text):
            shown["sources"] = sources.numbered(quoted)
    return shown


async def _opening(ctx: StepContext, name: str, values: Any, shown: Any) -> Message:
    """Outside a conversation, the role's values stand for the user's message."""
    text = as_text(shown) or "Begin."
    files = await given_to(ctx, name, values)
    return Message("user", "input", content=[{"type": "text", "text": text}, *files] if files else text)


async def _values(ctx: StepContext, node: RoleNode) -> Any:
    """The role's input, refused here if it breaks the role's schema."""
    schema = ctx.version.app.roles[node.role].input
    values: Json
    if node.with_ is not None:
        values = await ctx.given(node)
    elif ctx.run.conversation is None:
        values = ctx.input
    else:
        values = ctx.input["data"] if schema else {}
    return ctx.services.toolbox.conform(ctx.version, schema, values) if schema else values
