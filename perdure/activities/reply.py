"""The `reply` node: fixed wording, in the conversation's locale."""

from perdure.activities.context import StepContext
from perdure.activities.handlers import handles
from perdure.activities.retrieve import passages_within
from perdure.llm.citations import citation
from perdure.spec.nodes import ReplyNode
from perdure.spec.templates import Said, render_text
from perdure.spec.wording import choose
from perdure.store.steps import Record


@handles(ReplyNode)
async def reply(ctx: StepContext, node: ReplyNode) -> Record:
    scope = await ctx.inputs()
    text = render_text(choose(node.reply, ctx.run.requester.locale), scope)
    quoted = [citation(passage, number) for number, passage in enumerate(passages_within(ctx, scope, text), 1)]
    relayed = [said for said in scope.values() if isinstance(said, Said) and said["content"] in text]
    return await ctx.end({"content": text, "citations": [c for said in relayed for c in said["citations"]] + quoted})
