"""The `retrieve` node, and the same search as a tool."""

from typing import Any

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.rag.search.hybrid import Query
from perdure.spec.data.results import ToolResult, success
from perdure.spec.nodes import RetrieveNode
from perdure.spec.templates.language import render, render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json

TOOL_RESULTS = 5


async def search_as(ctx: StepContext, role: str | None, text: str, top_k: int, **narrowing: Any) -> list[Json]:
    app = ctx.version.app
    run = ctx.run
    query = Query(run.tenant, run.owner, None, text, top_k, **narrowing).within(app, role, run.requester.level)
    return (await ctx.services.knowledge.search(app, query)).results


async def search_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    return success(await search_as(ctx, role, arguments["query"], TOOL_RESULTS))


@handles(RetrieveNode)
async def retrieve(ctx: StepContext, node: RetrieveNode) -> Record:
    scope = await ctx.inputs()
    query = render_text(node.retrieve, scope)
    narrowing = {"filter": render(node.filter, scope), "min_confidence": node.min_confidence}

    async def attempt() -> Record:
        results = await search_as(ctx, ctx.flow.role_of(node), query, node.top_k, **narrowing)
        output = {"results": results, "best": results[0]["content"] if results else None, "found": bool(results)}
        sources = dict.fromkeys(passage["metadata"]["source"] for passage in results)
        record = await ctx.end(output, ", ".join(sources) or "nothing found")
        record.trace = {"search": query}
        return record

    return await within_limits(ctx, attempt, retries=1)


def passages_within(ctx: StepContext, scope: Json, text: str) -> list[Json]:
    """The passages, found by the `retrieve` nodes in `scope`, that `text` quotes whole."""
    searches = [output for name, output in scope.items() if isinstance(ctx.flow.nodes.get(name), RetrieveNode)]
    return [passage for output in searches if output for passage in output["results"] if passage["content"] in text]
