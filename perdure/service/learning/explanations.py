"""Why each route, tool call and decision came about. It is read from the recorded steps, at no cost to a turn."""

from dataclasses import dataclass
from typing import Any

from perdure.engine.steps.context import RunContext
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.timeline import given_to
from perdure.service.work.withholding import withheld_nodes
from perdure.spec import clearance
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.learning import Explanation, ExplanationKind
from perdure.spec.errors import Fault
from perdure.spec.flows import INPUT
from perdure.spec.nodes import ClassifyNode, ReviewNode, RoleNode
from perdure.spec.routing import fire, names_on_edges
from perdure.spec.templates.language import values_in
from perdure.spec.values import Json, normalized
from perdure.store.memory import corrections
from perdure.store.transaction import AnyRow
from perdure.store.work import runs, steps
from perdure.store.work.runs import Run

# A page ends after this many runs, even if few of their explanations were wanted.
MAX_RUNS = 200


async def edge_scope(ctx: RunContext, source: str) -> Json:
    return await ctx.scope(names_on_edges(ctx.flow, source), {source, *ctx.flow.ancestors.get(source, ())} - {INPUT})


@dataclass
class _Choice:
    """What was chosen, from what, and why."""

    kind: ExplanationKind
    subject: str
    input: Any
    output: Any
    why: Json


async def _route(ctx: RunContext, source: str, outcome: str, fired: list[int]) -> _Choice | None:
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
    read = {path: value for condition in conditions for path, value in condition["values"].items()}
    targets = sorted({edge.target for n, edge in edges if n in fired})
    return _Choice("route", f"{ctx.run.flow}.{source}", read, targets, {"outcome": outcome, "conditions": conditions})


async def _choice(ctx: RunContext, step: AnyRow, before: dict[str, Any], because: list[Json]) -> _Choice | None:
    node = ctx.flow.nodes[step.node]
    trace = step.trace or {}
    why: Json = {"conditions": because}
    if "tool" in trace:
        if isinstance(node, RoleNode):
            why = {"role": node.role, "said": before.get(step.key.rpartition("/")[0], {}).get("text", "")}
        return _Choice("tool", trace["tool"], trace["arguments"], trace["result"] or step.output, why)
    if isinstance(node, RoleNode) and "model" in trace:
        given = await given_to(ctx, step.node)
        asked = {"message": ctx.input["content"], "with": given} if ctx.run.conversation else given or ctx.input
        output = step.output if step.outcome else {"text": trace["text"], "calls": trace["calls"]}
        return _Choice("model", trace["model"][0], asked, output, why)
    if step.outcome == "error":
        return None
    if isinstance(node, ClassifyNode):
        text = (await given_to(ctx, step.node) or {}).get("text")
        sure = {"confidence": step.output["confidence"]}
        return _Choice("intent", node.classify, text, step.output["intent"], sure)
    if isinstance(node, ReviewNode):
        why |= {name: step.output[name] for name in ("by", "comment")}
        return _Choice("review", node.review, await given_to(ctx, step.node), step.output, why)
    return None


def _is_above_level(ctx: RunContext, node: str, kind: ExplanationKind, level: int) -> bool:
    flow = ctx.run.flow
    roles = set() if node == INPUT else ctx.version.roles_behind(flow, node)
    if kind == "route":  # Its conditions may read any node before it.
        sources = names_on_edges(ctx.flow, node) & ctx.flow.nodes.keys()
        roles = roles.union(*(ctx.version.roles_behind(flow, name) for name in sources))
    if ctx.run.parent_id:
        roles = roles | ctx.version.roles_within(flow)
    return clearance.granted(ctx.version, roles, level) is not None


def _explanation(run: Run, choice: _Choice, node: str, key: str, at: float, final: bool, hidden: bool) -> Explanation:
    return {
        "id": f"{run.id}.{key.replace('/', '.')}",
        "kind": choice.kind,
        "run_id": run.id,
        "conversation_id": run.origin,
        "user": run.owner,
        "version": run.version,
        "flow": run.flow,
        "node": node,
        "subject": choice.subject,
        "input": None if hidden else choice.input,
        "output": None if hidden else choice.output,
        "why": {} if hidden else choice.why,
        "final": final,
        "usage": None,
        "cut": False,
        "hidden": hidden,
        "correction_id": None,
        "at": at,
        "duration_ms": 0,
    }


async def _first_route(ctx: RunContext) -> _Choice | None:
    if not ctx.run.progress.execution:
        return None
    try:
        fired = fire(ctx.flow, INPUT, "ok", await ctx.scope((), ()))
    except Fault:
        return None
    return await _route(ctx, INPUT, "ok", fired)


async def explanations_of(call: AllowedCall, run: Run) -> list[Explanation]:
    """In the order in which the decisions were made."""
    ctx = RunContext(call.services, run, await call.services.versions.get(run.version))
    recorded, corrected = await call.db.read_bulk(
        lambda tx: (steps.in_full(tx, run.id), corrections.where(tx, run.tenant, run_id=run.id))
    )
    correction_ids = {correction.decision: correction.id for correction in corrected}
    traces = {step.key: step.trace or {} for step in recorded}
    withheld = await withheld_nodes(call, run.id)
    found: list[Explanation] = []

    def add(choice: _Choice, node: str, key: str, at: float, final: bool) -> Explanation:
        hidden = node in withheld or _is_above_level(ctx, node, choice.kind, call.caller.level)
        explanation = _explanation(run, choice, node, key, at, final, hidden)
        explanation["correction_id"] = correction_ids.get(explanation["id"])
        found.append(explanation)
        return explanation

    if route := await _first_route(ctx):
        add(route, INPUT, f"{INPUT}/route", run.created_at, final=True)
    for step in recorded:
        if not step.started_at or step.node not in ctx.flow.nodes:
            continue
        final = step.outcome == "ok"
        conditions = (c for each in found if each["kind"] == "route" for c in each["why"].get("conditions", ()))
        because = [condition for condition in conditions if condition["fired"] and condition["to"] == step.node]
        if choice := await _choice(ctx, step, traces, because):
            added = add(choice, step.node, step.key, step.started_at, final)
            added["usage"] = step.usage
            added["cut"] = bool(traces[step.key].get("cut"))
            added["duration_ms"] = round((step.created_at - step.started_at) * 1000, 1)
        if step.outcome and (route := await _route(ctx, step.node, step.outcome, step.result.get("fired", []))):
            add(route, step.node, f"{step.node}/route", step.created_at, final)
    return found


@requires(Action.INSPECT)
async def list_explanations(
    call: AllowedCall,
    run_id: str | None = None,
    conversation_id: str | None = None,
    user: str | None = None,
    flow: str | None = None,
    node: str | None = None,
    kind: ExplanationKind | None = None,
    subject: str | None = None,
    cut: bool | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page[Explanation]:
    services = call.services
    filters = {"id": run_id, "origin": conversation_id, "owner": user, "flow": flow}
    wanted = {
        name: value
        for name, value in {"node": node, "kind": kind, "subject": subject, "cut": cut}.items()
        if value is not None
    }
    listed, after = await services.db.read_bulk(
        runs.newest, call.caller.tenant, filters, cursor, MAX_RUNS, *call.bounds("runs")
    )
    found: list[Explanation] = []
    for run in listed:
        found += [d for d in await explanations_of(call, run) if wanted.items() <= d.items()]
        if len(found) >= limit and run is not listed[-1]:
            return {"data": found, "next": f"{run.created_at!r}_{run.id}"}
    return {"data": found, "next": after}
