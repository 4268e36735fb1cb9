"""One round of the agent loop: ask the model, then end the node or name the tool calls to make."""

import re
from typing import Any

from perdure.engine.agent import guard_trips, guards, plans
from perdure.engine.agent.answer_cache import shareable_question
from perdure.engine.agent.briefing import Briefing, brief
from perdure.engine.agent.numbering import searches
from perdure.engine.agent.streaming import TextStream
from perdure.engine.agent.teamwork import acting_role
from perdure.engine.confirmations import roles as confirmations
from perdure.engine.projection import FOR_CUSTOMER
from perdure.engine.runs import notes, role_pauses
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.llm.arguments import as_meant
from perdure.llm.failures import Declined
from perdure.llm.output import parse_arguments, parse_output
from perdure.llm.prompt import words_of
from perdure.llm.requests import Answer
from perdure.llm.wire import lasting_reasoning
from perdure.rag.search.answers import SIMILARITY
from perdure.spec.app import Role
from perdure.spec.data import events
from perdure.spec.data.messages import Message, ToolCall, result_message
from perdure.spec.data.notes import SummaryRequest
from perdure.spec.data.results import Failure, failure
from perdure.spec.data.steps import Continued, Step, StepResult, Wait, Waiting
from perdure.spec.errors import Fault, Invalid
from perdure.spec.nodes import RoleNode, ToolNode
from perdure.spec.tools import SEARCH_KNOWLEDGE
from perdure.spec.values import Json, decode, digest, dumps, preview
from perdure.spec.wording import choose
from perdure.store.database import StoreDown

MAX_REPEATS = 3
_DECLINED = {
    "refusal": {"en": "The assistant declined to answer that.", "zh": "助手拒绝回答这个问题。"},
    "content_filter": {
        "en": "A content filter stopped the answer. Please put it another way.",
        "zh": "回答被内容过滤器拦截了，请换一种说法。",
    },
}


@handles(RoleNode)
async def call_model(ctx: StepContext, node: RoleNode) -> Record | StepResult:
    services = ctx.services
    name, handover = await acting_role(ctx, node)
    db = services.db
    role = ctx.version.app.roles[name]
    chain = services.toolbox.middleware_of(ctx.version, name)
    if await db.read(role_pauses.is_paused, ctx.run.tenant, name) and await db.write(
        role_pauses.hold, ctx.run, ctx.step.key, name
    ):
        return Waiting(f"{name} is paused", wait=Wait(ctx.step.key))
    if confirming := await confirmations.without_model(ctx, name):
        return confirming
    briefing = await brief(ctx, node, name, handover)
    if role.guards.input and (stopped := await _guard_input(ctx, briefing)):
        return stopped
    question = await shareable_question(ctx, node, briefing) if name == node.role and not chain else None
    answers = services.knowledge.answers
    similarity = SIMILARITY if role.semantic_cache is True else role.semantic_cache
    if question and (earlier := answers.find(question, similarity)):
        record = await ctx.end(earlier, "answered from the cache")
        record.trace = Answer(earlier["content"]).trace(briefing.prompt)
        return record
    stream = TextStream(ctx, name)
    request = ctx.model_request(briefing.prompt, chain, stream.changed)
    request.retries = node.retries
    request.cache_key = digest(ctx.run.tenant, ctx.run.thread_id if ctx.run.conversation else ctx.run.flow, name)
    try:
        answer = await within_limits(ctx, lambda: services.models.ask(ctx.version.app, role.model, request))
        trace = answer.trace(briefing.prompt)
        if role.guards.output:
            stream.close()
        trip = await guards.first_trip(ctx, name, "output", answer.text)
        if trip and not answer.calls:
            record = await guard_trips.consequence(ctx, briefing, trip, answer.text)
        else:
            # Words that come with calls are no answer yet, so they are only dropped.
            answer.text = "" if trip else answer.text
            record = await _Round(ctx, node, role, briefing, answer).record()
        record.trace = trace
        if trip:
            guard_trips.note(ctx, name, trip, record)
        if (room := briefing.prompt.crowded) is not None and role.window.summary and record.outcome:
            summary = role.model if role.window.summary is True else role.window.summary
            wanted = SummaryRequest(model=summary, room=room, turns=role.window.turns)
            ctx.also.append(lambda tx: notes.ask_for(tx, ctx.run, wanted))
        if question and record.outcome == "ok" and not (answer.calls or answer.cut or trip):
            answers.keep(question, record.output, f"{briefing.prompt.instructions} {briefing.prompt.context}")
        return record
    except StoreDown:
        raise
    except Fault as fault:
        record = await (_declined(ctx, name, fault) if isinstance(fault, Declined) else ctx.fail(fault))
        record.trace = {"model": briefing.prompt.cue(), "error": {"code": fault.code, "message": fault.message}}
        return record
    finally:
        stream.close()


async def _guard_input(ctx: StepContext, briefing: Briefing) -> Record | None:
    """Once for each role, before its model first reads the message."""
    name = briefing.prompt.role
    current = briefing.prompt.current
    answer = ctx.run.answer
    # An agreed call is made with no model.
    made_for_it = bool(answer and answer.confirmed and answer.node == ctx.step.node)
    if sum(message.role == "assistant" for message in current) > made_for_it:
        return None
    text = "\n".join(words_of(message) for message in current if message.type == "input")
    if (trip := await guards.first_trip(ctx, name, "input", text)) is None:
        return None
    record = await guard_trips.consequence(ctx, briefing, trip, text)
    guard_trips.note(ctx, name, trip, record)
    return record


async def _declined(ctx: StepContext, role: str, fault: Declined) -> Record:
    fault.details[FOR_CUSTOMER] = choose(_DECLINED[fault.details["reason"]], ctx.run.requester.locale)
    record = await ctx.fail(fault)
    record.messages.append(Message("assistant", "declined", role, node=ctx.step.node, round=ctx.step.round))
    return record


class _Round:
    def __init__(self, ctx: StepContext, node: RoleNode, role: Role, briefing: Briefing, answer: Answer) -> None:
        self._ctx = ctx
        self._node = node
        self._role = role
        self._briefing = briefing
        self._answer = answer
        step = ctx.step
        self._name = briefing.prompt.role
        self._has_handed_over = False
        self._may_ask_customer = False
        self._place: dict[str, Any] = {"node": step.node, "round": step.round}
        self._next = Step(step.run, step.node, step.kind, f"model {self._name}", step.round + 1, stream=step.stream)

    async def record(self) -> Record:
        if self._answer.calls:
            return await self._calls()
        answer = self._answer
        record = await self._structured() if self._role.output else await self._say(answer.text, cite=True)
        if record.outcome == "ok" and self._ctx.run.conversation and (kept := lasting_reasoning(answer.extra)):
            reasoning = Message("assistant", "reasoning", self._name, model=answer.author, extra=kept, **self._place)
            self._ctx.mark_levels(reasoning)
            record.messages.append(reasoning)
        return record

    async def _say(self, text: str, cite: bool = False, note: str = "answered") -> Record:
        # An answer that drew on other tools and marks no passage probably rests on none.
        called = {call.name for message in self._briefing.prompt.current for call in message.tool_calls}
        cited = self._briefing.sources.cited_in(text, or_all=cite and called <= {SEARCH_KNOWLEDGE.name})
        cited = [each for each in cited if each["cited"] or self._is_open_to_all(each["source"])]
        text = self._briefing.sources.without_false_marks(text)
        output = {"content": text.rstrip(), "citations": cited} | ({"partial": True} if self._answer.cut else {})
        return await self._ctx.end(output | ({} if self._name == self._node.role else {"role": self._name}), note)

    def _is_open_to_all(self, source: str | None) -> bool:
        """A reply is read at every level, so a passage that it does not use is listed only if level 0 can find it."""
        scopes = [role.knowledge_scope for role in self._ctx.version.app.roles.values() if role.permission_level == 0]
        return any(scope is not None and re.search(scope, source or "") for scope in scopes)

    async def _structured(self) -> Record:
        ctx = self._ctx
        role = self._role
        text = self._answer.text
        assert role.output is not None
        try:
            if self._answer.cut:
                raise Invalid([("", "the output limit cut the answer short")])
            return await ctx.end(ctx.services.toolbox.conform(ctx.version, role.output, parse_output(text)), "answered")
        except Invalid as error:
            if sum(message.type == "repair" for message in self._briefing.prompt.current) >= role.max_repairs:
                cause = f"The output of role {self._name} does not fit its schema: {error.message}"
                return await ctx.fail(Fault("invalid_output", cause, **error.details, raw=text))
            request = f"That does not fit the schema: {error.message}. Answer again, with only the corrected JSON."
        draft = Message("assistant", "draft", self._name, text, **self._place)
        draft.model = self._answer.author
        draft.extra = lasting_reasoning(self._answer.extra)
        repair = Message("user", "repair", content=request, **self._place)
        return Record(Continued("sent back for repair", then=self._next), messages=[draft, repair])

    async def _calls(self) -> Record:
        ctx = self._ctx
        answer = self._answer
        name = self._name
        before = [call for m in self._briefing.transcript if m.sender == name for call in m.tool_calls]
        arguments = [self._arguments(call.name, call.arguments) for call in answer.calls]
        if answer.cut and not answer.calls[-1].arguments.strip():
            arguments[-1] = None
        ids = [call.id or digest(ctx.run.id, ctx.step.key, at)[:9] for at, call in enumerate(answer.calls)]
        calls = [
            ToolCall(id, call.name or "unnamed", dumps(parsed or {}), call.extra, self._shows_user(call.name))
            for id, call, parsed in zip(ids, answer.calls, arguments, strict=True)
        ]
        made = [(call.name, decode(call.arguments)) for call in before + calls]
        looping = [
            made[max(0, at + 1 - MAX_REPEATS) : at + 1].count(made[at]) == MAX_REPEATS for at in range(len(made))
        ]
        most = self._role.max_tool_calls + plans.CALLS_PER_STEP * len(plans.plan_of(ctx, name))
        if len(before) >= most or any(looping[: len(before) + 1]):
            return await self._give_up()
        asked = Message("assistant", "tool_calls", name, answer.text, tool_calls=calls, **self._place)
        ctx.mark_levels(asked)
        asked.sources = self._briefing.sources.snapshot() if searches(calls) else {}
        asked.model = answer.author
        asked.thinking = answer.thinking
        asked.extra = answer.extra
        going_on = Continued(preview(f"calls {', '.join(call.name for call in calls)}"), then=self._next)
        record = Record(going_on, messages=[asked], shown="" if ctx.step.stream else None)
        for at, call in enumerate(calls):
            over = len(before) + at >= most or looping[len(before) + at]
            if refusal := self._refusal(call, arguments[at], over):
                record.messages.append(result_message(asked, at, refusal))
                continue
            spec = ctx.version.tools[call.name]
            step = ctx.step
            self._may_ask_customer |= bool(spec.confirm)
            if spec.builtin == "handoff":
                self._has_handed_over = True
                self._next.label = f"model {spec.target}"
            calling = Step(step.run, step.node, ToolNode.activity, f"tool {call.name}", step.round, at)
            calling.effectful = spec.is_effectful
            calling.worker = spec.worker
            going_on.calls.append(calling)
            record.events.append(events.ToolCalled(call.id, call.name, arguments[at], asked.level, call.show_user))
        return record

    def _arguments(self, tool: str, text: str) -> Json | None:
        arguments = parse_arguments(text)
        spec = self._ctx.version.tools.get(tool)
        return as_meant(arguments, spec.parameters) if arguments and spec else arguments

    def _shows_user(self, tool: str) -> bool:
        return tool in self._ctx.version.tools and self._ctx.version.tools[tool].show_user

    def _refusal(self, call: ToolCall, arguments: Json | None, over_limit: bool) -> Failure | None:
        tools = self._ctx.offered_to(self._name)
        if call.name not in tools:
            at_hand = f"The tools at hand are: {', '.join(tools) or 'none'}."
            if call.name in self._ctx.version.tools:
                return failure("permission_denied", f"You may not use {call.name}. {at_hand}", "denied")
            return failure("unknown_tool", f"There is no tool {preview(call.name, 64)!r}. {at_hand}")
        if arguments is None:
            cause = "were cut off by the output limit" if self._answer.cut else "are not a JSON object"
            return failure("invalid_arguments", f"The arguments {cause}, so the tool did not run. Call it again.")
        if plans.is_barred(self._ctx, self._name, self._ctx.version.tools[call.name]):
            return failure(
                "plan_needed", "Until your plan is approved, you may only read. Call propose_plan.", "denied"
            )
        if self._ctx.version.tools[call.name].builtin == "handoff" and self._has_handed_over:
            return failure("already_handed_over", "Only one role can take over.")
        spec = self._ctx.version.tools[call.name]
        is_taken = self._may_ask_customer or (self._has_handed_over and spec.confirm)
        if is_taken and (spec.confirm or spec.builtin == "handoff"):
            cause = "The user is asked to confirm one call at a time, so this one did not run."
            return failure("one_at_a_time", f"{cause} Make it again once the other is settled.")
        if over_limit:
            return failure("call_limit", "This call did not run: you have made too many. Answer with what you know.")
        return None

    async def _give_up(self) -> Record:
        if self._role.output:
            raise Fault("call_limit", f"Role {self._name} made too many tool calls without answering.")
        self._answer.cut = False
        return await self._say(
            choose(self._role.fallback_reply, self._ctx.run.requester.locale), note="call limit reached"
        )
