"""The `reply` node: fixed wording, in the conversation's locale."""

from perdure.engine.nodes.retrieve import passages_within
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.llm.citations import citation
from perdure.spec.nodes import ReplyNode
from perdure.spec.templates.language import Said, render_text
from perdure.spec.wording import choose


@handles(ReplyNode)
async def reply(ctx: StepContext, node: ReplyNode) -> Record:
    scope = await ctx.inputs()
    text = render_text(choose(node.reply, ctx.run.requester.locale), scope)
    quoted = [citation(passage, number) for number, passage in enumerate(passages_within(ctx, scope, text), 1)]
    relayed = [said for said in scope.values() if isinstance(said, Said) and said["content"] in text]
    return await ctx.end({"content": text, "citations": [c for said in relayed for c in said["citations"]] + quoted})
