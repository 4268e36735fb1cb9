"""The `reply` node: fixed wording, in the conversation's locale."""

from perdure.engine.nodes.retrieve import passages_within
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.llm.citations import citation
from perdure.spec.nodes import ReplyNode, ReviewNode
from perdure.spec.templates.language import Said, render_text
from perdure.spec.values import Json
from perdure.spec.wording import choose
from perdure.store.work import steps


@handles(ReplyNode)
async def reply(ctx: StepContext, node: ReplyNode) -> Record:
    scope = await ctx.inputs()
    text = render_text(choose(node.reply, ctx.run.requester.locale), scope)
    # Two searches may have found the same passage.
    passages = {passage["chunk_id"]: passage for passage in passages_within(ctx, scope, text)}
    in_order = sorted(passages.values(), key=lambda passage: text.index(passage["content"]))
    quoted = [citation(passage, number) for number, passage in enumerate(in_order, 1)]
    relayed = [said for said in scope.values() if isinstance(said, Said) and said["content"] in text]
    citations = [c for said in relayed for c in said["citations"]] + quoted
    earlier = await _said_before(ctx) if node.append else []
    content = "\n\n".join(filter(None, [*(said["content"] for said in earlier), text]))
    return await ctx.end(
        {"content": content, "citations": [c for said in earlier for c in said["citations"]] + citations}
    )


async def _said_before(ctx: StepContext) -> list[Json]:
    """What would be the reply of the nodes that lead here. What an earlier turn said has been heard already."""
    flow = ctx.flow
    before = flow.ancestors[ctx.step.node]
    outline = await ctx.services.db.read(steps.outline, ctx.run.id)
    ended = {step.node: step.outcome for step in outline if step.outcome and step.started_at and step.node in before}
    # A draft that a reviewer turned down is not for the customer.
    refused = [name for name, outcome in ended.items() if outcome != "ok" and isinstance(flow.nodes[name], ReviewNode)]
    speakers = [name for name in flow.nodes if ended.get(name) == "ok" and ctx.speaks_text(name)]
    last = [name for name in speakers if not any(name in flow.ancestors[other] for other in (*speakers, *refused))]
    scope = await ctx.scope(last, before)
    return [scope[name] for name in last]
