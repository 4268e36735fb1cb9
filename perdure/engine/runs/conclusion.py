"""What a run's steps add up to: its status, its output and its reply."""

from collections.abc import Sequence
from dataclasses import replace

from perdure.engine.pending.joining import ALREADY_PENDING
from perdure.engine.projection import FOR_CUSTOMER
from perdure.engine.runs import handovers
from perdure.engine.runs.endings import Ending
from perdure.engine.steps.context import RunContext
from perdure.spec.data.forms import OpenQuestion, SideQuestion, read_question
from perdure.spec.data.messages import Message
from perdure.spec.errors import Fault
from perdure.spec.nodes import AskNode, HandoverNode, ReviewNode, RoleNode, StartNode
from perdure.spec.templates.language import names_in, render
from perdure.spec.values import Json, dumps, normalized
from perdure.spec.wording import choose
from perdure.store.transaction import AnyRow
from perdure.store.work import threads

_STARTED = {
    "en": "I have started that, and will tell you here how it ends.",
    "zh": "已开始办理，有结果后我会在这里通知您。",
}
_DROPPED = {"en": "All right, I have dropped that.", "zh": "好的，已取消。"}


async def conclude(ctx: RunContext, outline: Sequence[AnyRow], failed: str | None) -> Ending:
    run = ctx.run
    state = ctx.run.context.form
    ending = Ending("completed")
    # Once the `ask` that this turn answered has ended, its question is closed, however the rest goes.
    if run.answer and any(step.node == run.answer.node and step.outcome != "asked" for step in outline):
        ending.question = None
    ending.is_abandoned = ending.question is None and _is_dropped(ctx) and not failed and run.result.error is None
    interrupted = state.aside if isinstance(state, SideQuestion) else run.answer and run.answer.resumes
    if interrupted:
        ending.question = "unchanged"
    error: Json = (await ctx.scope([failed], ctx.flow.nodes))[failed]["error"] if failed else {}
    if error.get("code") == ALREADY_PENDING and run.conversation and not run.progress.cancelled_at:
        joined = Message("assistant", "reply", content=error.get(FOR_CUSTOMER) or error["message"])
        return replace(ending, reply=joined, is_abandoned=True)
    if run.halted and (run.progress.cancelled_at or not ending.is_abandoned):
        return replace(ending, status="cancelled" if run.progress.cancelled_at else "failed", error=run.result.error)
    if error:
        # What the node produced stays with its step, out of an end user's sight.
        shown = {key: value for key, value in error.items() if key not in ("raw", "output")}
        shown["node"] = failed
        return replace(ending, status="failed", error=Fault(**shown).as_dict())

    own = [step for step in outline if step.outcome and step.started_at]  # Not those carried over from an earlier turn.
    reply = await _spoken(ctx, outline, own)
    if run.conversation and any(isinstance(ctx.flow.nodes[s.node], HandoverNode) and s.outcome == "ok" for s in own):
        reply = _followed_by(reply, choose(handovers.ASKED, run.requester.locale))
    if asking := [step.node for step in own if step.outcome == "asked"]:
        asked = (await ctx.scope(asking[:1], asking))[asking[0]]
        question = read_question(asked["form"])
        reply = _followed_by(reply, asked["content"])
        if question and question.held:
            reply.confirmation = dict(question.held.shown())
            question.resumes = interrupted if interrupted and await _is_asked_again(ctx, interrupted, reply) else None
        return replace(ending, reply=reply, question=question)
    try:
        output = normalized(render(ctx.flow.output, await ctx.scope(names_in(ctx.flow.output), ctx.flow.nodes)))
    except (Fault, TypeError, ValueError) as cause:
        return replace(ending, status="failed", error=Fault("template_error", str(cause), node="output").as_dict())
    if any(isinstance(ctx.flow.nodes[step.node], AskNode) for step in own):
        ending.question = None
    elif interrupted and await _is_asked_again(ctx, interrupted, reply):
        reply = _followed_by(reply, interrupted.question)
    return replace(ending, reply=reply, output=output)


async def _is_asked_again(ctx: RunContext, question: OpenQuestion, reply: Message | None) -> bool:
    """After a wait, the question must not stand in for the outcome, and a later turn may have answered it."""
    if not ctx.run.notes.get("told"):
        return True
    return reply is not None and (await ctx.services.db.read(threads.get, ctx.run.thread_id)).form == question


def _is_dropped(ctx: RunContext) -> bool:
    """The user gave up on a question, and the flow has no edge for that."""
    answer = ctx.run.answer
    return bool(answer and answer.dropped and all(e.outcome != "rejected" for _, e in ctx.flow.outgoing[answer.node]))


def _followed_by(reply: Message | None, text: str) -> Message:
    reply = reply or Message("assistant", "reply")
    reply.content = f"{reply.content}\n\n{text}".lstrip()
    return reply


async def _spoken(ctx: RunContext, outline: Sequence[AnyRow], own: Sequence[AnyRow]) -> Message | None:
    if speaker := _last_speaker(ctx, outline, own):
        node = ctx.flow.nodes[speaker]
        said = (await ctx.scope([speaker], [speaker]))[speaker]
        # What a subscriber's roles say is for the team. Only its fixed wording reaches the conversation.
        if ctx.run.hops and not ctx.run.parent_id and isinstance(node, RoleNode):
            return None
        reply = Message("assistant", "reply", node.role if isinstance(node, RoleNode) else speaker)
        if ctx.speaks_text(speaker):
            reply.sender = said.get("role", reply.sender)
            reply.content = said["content"]
            reply.citations = said["citations"]
            reply.partial = "partial" in said
        else:
            reply.content = dumps(said)
        return reply
    answer = ctx.run.answer
    for step in own if ctx.run.conversation else ():
        node = ctx.flow.nodes[step.node]
        is_declined = answer is not None and answer.dropped and answer.node == step.node
        if (is_declined and step.outcome == "rejected") or (isinstance(node, StartNode) and step.outcome == "ok"):
            wording = _STARTED if isinstance(node, StartNode) else _DROPPED
            return Message("assistant", "reply", step.node, choose(wording, ctx.run.requester.locale))
    return None


def _last_speaker(ctx: RunContext, outline: Sequence[AnyRow], own: Sequence[AnyRow]) -> str:
    """The last role or reply to end, leaving out any draft that went on to a review and was not approved."""
    flow = ctx.flow
    refused = [
        s.node for s in outline if s.outcome in ("rejected", "error") and isinstance(flow.nodes[s.node], ReviewNode)
    ]
    drafts = {name for review in refused for name in flow.ancestors[review] if isinstance(flow.nodes[name], RoleNode)}
    silent = drafts | _meant_for_the_flow(ctx, own)
    speakers = [
        step.node for step in own if step.outcome == "ok" and flow.speaks(step.node) and step.node not in silent
    ]
    # Workers' clocks may differ, so the graph overrules them where it can.
    final = [name for name in speakers if not any(name in flow.ancestors[other] for other in speakers)]
    return final[-1] if final else ""


def _meant_for_the_flow(ctx: RunContext, own: Sequence[AnyRow]) -> set[str]:
    """The roles whose JSON a customer is not shown. It is a reply only as the very end of a turn."""
    run = ctx.run
    flow = ctx.flow
    if run.origin is None or run.parent_id:
        return set()
    structured = {step.node for step in own if not ctx.speaks_text(step.node)}
    if (
        run.conversation is None
        or any(step.outcome == "asked" for step in own)
        or isinstance(run.context.form, SideQuestion)
    ):
        return structured
    return {name for name in structured if any(name in flow.ancestors[step.node] for step in own)}
