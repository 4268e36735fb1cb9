"""The `retrieve` node, and the same search as a tool."""

from typing import Any

from perdure.engine.agent.rewriting import rewritten
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.history import history_for
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.rag.search.history import History
from perdure.rag.search.hybrid import Query
from perdure.spec.data.results import ToolResult, success
from perdure.spec.data.steps import Continued, Step, WorkerKind, step_key
from perdure.spec.nodes import RetrieveNode
from perdure.spec.templates.language import render, render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json
from perdure.store.work import steps

TOOL_RESULTS = 5
# A rewrite is a step of its own, so that it is paid for once and runs where models are called. These are the rounds.
REWRITE = 1
SEARCH_REWRITTEN = 2


async def search_as(ctx: StepContext, role: str | None, text: str, top_k: int, **narrowing: Any) -> list[Json]:
    app = ctx.version.app
    run = ctx.run
    query = Query(run.tenant, run.owner, None, text, top_k, **narrowing).within(app, role, run.requester.level)
    return (await ctx.services.knowledge.search(app, query)).results


async def search_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    return success(await search_as(ctx, role, arguments["query"], TOOL_RESULTS))


def _then(step: Step, round: int, label: str, worker: WorkerKind) -> Step:
    return Step(step.run, step.node, step.kind, label, round, worker=worker)


async def _rewrite(ctx: StepContext, node: RetrieveNode, query: str, history: History) -> Record:
    model = node.rewrite if isinstance(node.rewrite, str) else "default"
    text, trace = await rewritten(ctx, model, query, history)
    searching = _then(ctx.step, SEARCH_REWRITTEN, node.label(ctx.step.node), node.worker)
    return Record(Continued("rewritten" if text else "not rewritten", then=searching), {"query": text}, trace=trace)


async def _recorded_rewrite(ctx: StepContext) -> str | None:
    key = step_key(ctx.step.node, REWRITE, None)
    recorded = await ctx.services.db.read(steps.in_full, ctx.run.id)
    return next((step.output["query"] for step in recorded if step.key == key), None)


@handles(RetrieveNode)
async def retrieve(ctx: StepContext, node: RetrieveNode) -> Record:
    scope = await ctx.inputs()
    query = render_text(node.retrieve, scope)
    history = await history_for(ctx, query) if node.history or node.rewrite else ()
    if ctx.step.round == REWRITE:
        return await _rewrite(ctx, node, query, history)
    if ctx.step.round == SEARCH_REWRITTEN:
        text = await _recorded_rewrite(ctx)
        query = text or query
        history = history if node.history and not text else ()
    elif node.rewrite and history:
        return Record(Continued("to be rewritten", then=_then(ctx.step, REWRITE, "model rewrite", "models")))
    narrowing = {"filter": render(node.filter, scope), "min_confidence": node.min_confidence, "history": history}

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
