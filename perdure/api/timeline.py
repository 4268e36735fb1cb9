"""A run in full: its flow as a graph, and each step with what it was given, what it gave, and why it ran."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import Inspector
from perdure.api.runs import detail_of, find_run
from perdure.api.views import View
from perdure.api.wire import PathId, router, send, services_of
from perdure.engine.steps.context import RunContext
from perdure.spec import clearance
from perdure.spec.data.replies import Usage
from perdure.spec.errors import Fault
from perdure.spec.flows import INPUT
from perdure.spec.nodes import ReplyNode
from perdure.spec.routing import fire
from perdure.spec.templates.language import names_in, render
from perdure.spec.values import Json, normalized
from perdure.store.transaction import AnyRow
from perdure.store.work import steps

routes = router("runs")


class NodeView(View):
    name: str
    label: str
    status: Literal["completed", "failed", "rejected", "waiting", "running", "skipped", "ahead"]


class EdgeView(View):
    source: str
    target: str
    when: str | None
    outcome: str
    fired: bool


class Happening(View):
    key: str
    node: str
    label: str
    note: str
    failed: bool
    because: list[EdgeView] = Field(description="The edges that fired into its node.")
    input: Any
    output: Any
    hidden: bool
    usage: Usage | None
    at: float
    duration_ms: float


class Timeline(View):
    input: Any
    nodes: list[NodeView]
    edges: list[EdgeView]
    steps: list[Happening]


async def given_to(ctx: RunContext, name: str) -> Any:
    """Rendered again from the recorded outputs, which gives the same and spares storing it twice."""
    node = ctx.flow.nodes[name]
    if isinstance(node, ReplyNode):
        return None
    with suppress(Fault, TypeError):
        given = normalized(
            render(node.templates(), await ctx.scope(names_in(node.templates()), ctx.flow.ancestors[name]))
        )
        return given.get("with", given)
    return None


async def _happening(ctx: RunContext, step: AnyRow, edges: list[Json], level: int) -> Json:
    trace = step.trace or {}
    first = step.key == f"{step.node}/0"
    label = ctx.flow.nodes[step.node].label(step.node)
    given = None
    output = step.output
    if "tool" in trace:
        label = f"tool {trace['tool']}"
        given = trace["arguments"]
        output = trace["result"] or output
    elif first:
        given = await given_to(ctx, step.node)
    if trace.get("calls"):
        output = {"text": trace["text"], "calls": dict(trace["calls"]) if len(trace["calls"]) == 1 else trace["calls"]}
    fields = clearance.granted(ctx.version, ctx.version.roles_behind(ctx.run.flow, step.node), level)
    shown = {"note": step.result.get("note", ""), "input": given, "output": output}
    if fields is not None:
        shown = {"note": "", "input": None, "output": clearance.only(step.output, fields)}
    return shown | {
        "key": step.key,
        "node": step.node,
        "label": label,
        "failed": step.outcome == "error",
        "because": [edge for edge in edges if first and edge["fired"] and edge["target"] == step.node],
        "hidden": fields is not None,
        "usage": step.usage,
        "at": step.started_at or step.created_at,
        "duration_ms": round((step.created_at - (step.started_at or step.created_at)) * 1000, 1),
    }


@routes.get("/runs/{id}/timeline", response_model=Timeline)
async def get_timeline(request: Request, id: PathId, caller: Inspector) -> Response:
    services, (run, thread) = services_of(request), await find_run(request, id)
    ctx = RunContext(services, run, await services.versions.get(run.version))
    flow = ctx.flow
    recorded = await services.db.read_bulk(steps.in_full, run.id)
    fired = {number for step in recorded for number in step.result.get("fired", ())}
    with suppress(Fault):
        fired |= set() if run.progress.status == "queued" else set(fire(flow, INPUT, "ok", await ctx.scope((), ())))
    edges = [
        {"source": edge.source, "target": edge.target, "when": edge.when, "outcome": edge.outcome, "fired": n in fired}
        for n, edge in enumerate(flow.edges)
    ]
    statuses = {step["node"]: step["status"] for step in (await detail_of(request, caller, thread, id))["steps"]}
    for name, ancestors in flow.ancestors.items():
        reached = not run.has_ended and any(number in fired for number, _ in flow.incoming[name])
        held = any(statuses[other] in ("running", "waiting") for other in ancestors)
        statuses.setdefault(name, "running" if reached and not held else "ahead")
    inner = ctx.version.roles_within(run.flow) if run.parent_id else set()
    return send(
        {
            "input": run.input if clearance.granted(ctx.version, inner, caller.level) is None else None,
            "nodes": [{"name": n, "label": flow.nodes[n].label(n), "status": statuses[n]} for n in flow.ancestors],
            "edges": edges,
            "steps": [await _happening(ctx, step, edges, caller.level) for step in recorded],
        }
    )
