"""Why each route, tool call and decision came about. It is read from the recorded steps, at no cost to a turn."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from perdure.api.auth import Inspector
from perdure.api.timeline import given_to
from perdure.api.views import View
from perdure.api.wire import Page, bounds_of, router, send, services_of
from perdure.engine.steps.context import RunContext
from perdure.runtime.services import Services
from perdure.spec import clearance
from perdure.spec.data.replies import Usage
from perdure.spec.errors import Fault
from perdure.spec.flows import INPUT
from perdure.spec.nodes import ClassifyNode, ReviewNode, RoleNode
from perdure.spec.routing import fire, names_on_edges
from perdure.spec.scalars import ExternalId
from perdure.spec.templates.language import values_in
from perdure.spec.values import Json, normalized
from perdure.store.memory import corrections
from perdure.store.transaction import AnyRow
from perdure.store.work import runs, steps
from perdure.store.work.runs import Run

routes = router("decisions")

Kind = Literal["intent", "route", "tool", "model", "review"]
# A page ends after this many runs, even if few of their decisions were wanted.
MAX_RUNS = 200


class DecisionView(View):
    id: str
    kind: Kind
    run_id: str
    conversation_id: str | None
    user: str | None
    version: str
    flow: str
    node: str
    subject: str = Field(description="The set of intents, the tool, the role or the queue; for a route, flow.node.")
    input: Any
    output: Any = Field(description="For a route, the nodes that its conditions led to.")
    why: dict[str, Any] = Field(description="The confidence; each condition with its values; or who chose it.")
    final: bool = Field(description="It ended its node, and so can be corrected.")
    usage: Usage | None
    cut: bool = Field(description="The model's output, or what the model saw of a tool's, was cut short.")
    hidden: bool
    correction_id: str | None
    at: float
    duration_ms: float


async def edge_scope(ctx: RunContext, source: str) -> Json:
    return await ctx.scope(names_on_edges(ctx.flow, source), {source, *ctx.flow.ancestors.get(source, ())} - {INPUT})


async def _route(ctx: RunContext, source: str, outcome: str, fired: list[int]) -> Json | None:
    edges = [
        (n, edge) for n, edge in ctx.flow.outgoing[source] if edge.outcome == outcome and (edge.when or outcome != "ok")
    ]
    if not edges:
        return None
    scope = await edge_scope(ctx, source)
    conditions = [
        {"to": e.target, "when": e.when, "values": normalized(values_in(e.when or "true", scope)), "fired": n in fired}
        for n, e in edges
    ]
    return {
        "kind": "route",
        "subject": f"{ctx.run.flow}.{source}",
        "input": {path: value for condition in conditions for path, value in condition["values"].items()},
        "output": sorted({edge.target for n, edge in edges if n in fired}),
        "why": {"outcome": outcome, "conditions": conditions},
        "final": outcome == "ok",
    }


async def _choice(ctx: RunContext, step: AnyRow, before: dict[str, Any], because: list[Json]) -> Json | None:
    node = ctx.flow.nodes[step.node]
    trace = step.trace or {}
    why: Json = {"conditions": because}
    if "tool" in trace:
        if isinstance(node, RoleNode):
            why = {"role": node.role, "said": before.get(step.key.rpartition("/")[0], {}).get("text", "")}
        return {
            "kind": "tool",
            "subject": trace["tool"],
            "input": trace["arguments"],
            "output": trace["result"] or step.output,
            "why": why,
        }
    if isinstance(node, RoleNode) and "model" in trace:
        given = await given_to(ctx, step.node)
        asked = {"message": ctx.input["content"], "with": given} if ctx.run.conversation else given or ctx.input
        output = step.output if step.outcome else {"text": trace["text"], "calls": trace["calls"]}
        return {"kind": "model", "subject": trace["model"][0], "input": asked, "output": output, "why": why}
    if step.outcome == "error":
        return None
    if isinstance(node, ClassifyNode):
        text = (await given_to(ctx, step.node) or {}).get("text")
        sure = {"confidence": step.output["confidence"]}
        return {"kind": "intent", "subject": node.classify, "input": text, "output": step.output["intent"], "why": sure}
    if isinstance(node, ReviewNode):
        why |= {name: step.output[name] for name in ("by", "comment")}
        return {
            "kind": "review",
            "subject": node.review,
            "input": await given_to(ctx, step.node),
            "output": step.output,
            "why": why,
        }
    return None


async def decisions_of(services: Services, run: Run, level: int) -> list[Json]:
    """In the order in which they were made."""
    ctx = RunContext(services, run, await services.versions.get(run.version))
    recorded, corrected = await services.db.read_bulk(
        lambda tx: (steps.in_full(tx, run.id), corrections.where(tx, run.tenant, run_id=run.id))
    )
    marks = {c.decision: c.id for c in corrected}
    traces = {step.key: step.trace or {} for step in recorded}
    place = {
        "run_id": run.id,
        "conversation_id": run.origin,
        "user": run.owner,
        "version": run.version,
        "flow": run.flow,
    }
    found: list[Json] = []

    def add(decision: Json | None, node: str, key: str, **facts: Any) -> None:
        if decision is None:
            return
        roles = set() if node == INPUT else ctx.version.roles_behind(run.flow, node)
        if decision["kind"] == "route":  # Its conditions may read any node before it.
            sources = names_on_edges(ctx.flow, node) & ctx.flow.nodes.keys()
            roles = roles.union(*(ctx.version.roles_behind(run.flow, name) for name in sources))
        roles |= ctx.version.roles_within(run.flow) if run.parent_id else set()
        hidden = clearance.granted(ctx.version, roles, level) is not None
        id = f"{run.id}.{key.replace('/', '.')}"
        plain = {"id": id, "node": node, "usage": None, "cut": False, "duration_ms": 0, "correction_id": marks.get(id)}
        masked: Json = {"input": None, "output": None, "why": {}} if hidden else {}
        found.append(place | plain | facts | decision | masked | {"hidden": hidden})

    try:
        first = fire(ctx.flow, INPUT, "ok", await ctx.scope((), ())) if run.progress.execution else None
    except Fault:
        first = None
    add(None if first is None else await _route(ctx, INPUT, "ok", first), INPUT, f"{INPUT}/route", at=run.created_at)
    for step in (step for step in recorded if step.started_at and step.node in ctx.flow.nodes):
        conditions = (c for d in found if d["kind"] == "route" for c in d["why"].get("conditions", ()))
        because = [c for c in conditions if c["fired"] and c["to"] == step.node]
        facts = {"usage": step.usage, "cut": bool(traces[step.key].get("cut")), "final": step.outcome == "ok"}
        took = round((step.created_at - step.started_at) * 1000, 1)
        add(
            await _choice(ctx, step, traces, because),
            step.node,
            step.key,
            at=step.started_at,
            duration_ms=took,
            **facts,
        )
        if step.outcome:
            route = await _route(ctx, step.node, step.outcome, step.result.get("fired", []))
            add(route, step.node, f"{step.node}/route", at=step.created_at)
    return found


@routes.get("/decisions", response_model=Page[DecisionView])
async def list_decisions(
    request: Request,
    caller: Inspector,
    run_id: ExternalId | None = None,
    conversation_id: ExternalId | None = None,
    user: ExternalId | None = None,
    flow: ExternalId | None = None,
    node: ExternalId | None = None,
    kind: Kind | None = None,
    subject: ExternalId | None = None,
    cut: bool | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """The newest run's first. A page holds whole runs, so it may pass `limit`; go on while there is a `next`."""
    services = services_of(request)
    filters = {"id": run_id, "origin": conversation_id, "owner": user, "flow": flow}
    wanted = {
        name: value
        for name, value in {"node": node, "kind": kind, "subject": subject, "cut": cut}.items()
        if value is not None
    }
    listed, after = await services.db.read_bulk(
        runs.newest, caller.tenant, filters, cursor, MAX_RUNS, *bounds_of(request, "runs")
    )
    found: list[Json] = []
    for run in listed:
        found += [d for d in await decisions_of(services, run, caller.level) if wanted.items() <= d.items()]
        if len(found) >= limit and run is not listed[-1]:
            return send({"data": found, "next": f"{run.created_at!r}_{run.id}"})
    return send({"data": found, "next": after})
