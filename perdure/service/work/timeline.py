"""A run in full: its flow as a graph, and each step with what it was given, what it gave, and why it ran."""

from contextlib import suppress
from typing import Any

from perdure.engine.steps.context import RunContext
from perdure.llm.apis.assembler import split_thinking
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.run_views import detail_of
from perdure.service.work.runs import find_run
from perdure.service.work.withholding import withheld_nodes
from perdure.spec import clearance
from perdure.spec.data.replies.timeline import EdgeView, NodeStatus, Timeline, TimelineStep
from perdure.spec.errors import Fault
from perdure.spec.flows import INPUT, Flow
from perdure.spec.nodes import ReplyNode
from perdure.spec.routing import fire
from perdure.spec.templates.language import names_in, render
from perdure.spec.values import normalized
from perdure.store.transaction import AnyRow
from perdure.store.work import steps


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


def _has_failed(step: AnyRow) -> bool:
    """A role goes on after a tool call fails, so that step's outcome does not show it."""
    result = (step.trace or {}).get("result") or {}
    return step.outcome == "error" or result.get("status") in ("error", "denied")


async def _timeline_step(ctx: RunContext, step: AnyRow, edges: list[EdgeView], fields: set[str] | None) -> TimelineStep:
    """`fields` are those of its output that the reader may see. None means all."""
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
    started_at = step.started_at or step.created_at
    return {
        "key": step.key,
        "node": step.node,
        "label": label,
        "note": step.result.get("note", "") if fields is None else "",
        "input": given if fields is None else None,
        "output": output if fields is None else clearance.only(step.output, fields),
        "failed": _has_failed(step),
        "because": [edge for edge in edges if first and edge["fired"] and edge["target"] == step.node],
        "hidden": fields is not None,
        "usage": step.usage,
        "at": started_at,
        "duration_ms": round((step.created_at - started_at) * 1000, 1),
    }


def _inner_call(step: AnyRow, hidden: bool) -> TimelineStep:
    """A call that a tool made. What a role grants are fields of its output, so no part of this is granted."""
    output = step.output.get("result", step.output)
    if message := output.get("message"):
        # A model's reasoning is shown to no reader.
        calls = [[call["function"]["name"], call["function"]["arguments"]] for call in message.get("tool_calls", ())]
        text = split_thinking(message.get("refusal") or message["content"] or "", final=True)[0]
        output = {"text": text, "calls": calls}
    return {
        "key": step.key,
        "node": step.node,
        "label": step.trace["label"],
        "note": "" if hidden else step.result.get("note", ""),
        "input": None if hidden else step.trace["given"],
        "output": None if hidden else output,
        "failed": step.trace["failed"],
        "because": [],
        "hidden": hidden,
        "usage": step.usage,
        "at": step.started_at,
        "duration_ms": round((step.created_at - step.started_at) * 1000, 1),
    }


def _is_ruled_out(flow: Flow, name: str, fired: set[int], statuses: dict[str, NodeStatus]) -> bool:
    return all(
        number not in fired and (edge.source == INPUT or statuses[edge.source] in ("completed", "rejected", "skipped"))
        for number, edge in flow.incoming[name]
    )


@requires(Action.INSPECT)
async def get_timeline(call: AllowedCall, id: str) -> Timeline:
    services = call.services
    run, thread = await find_run(call, id)
    ctx = RunContext(services, run, await services.versions.get(run.version))
    flow = ctx.flow
    recorded = await services.db.read_bulk(steps.in_full, run.id)
    fired = {number for step in recorded for number in step.result.get("fired", ())}
    with suppress(Fault):
        fired |= set() if run.progress.status == "queued" else set(fire(flow, INPUT, "ok", await ctx.scope((), ())))
    edges: list[EdgeView] = [
        {"source": edge.source, "target": edge.target, "when": edge.when, "outcome": edge.outcome, "fired": n in fired}
        for n, edge in enumerate(flow.edges)
    ]
    detail = await detail_of(call, thread, run.id)
    statuses: dict[str, NodeStatus] = {step["node"]: step["status"] for step in detail["steps"]}
    for name, ancestors in flow.ancestors.items():
        reached = not run.has_ended and any(number in fired for number, _ in flow.incoming[name])
        held = any(statuses[other] in ("running", "waiting") for other in ancestors)
        if run.progress.status != "queued" and _is_ruled_out(flow, name, fired, statuses):
            statuses.setdefault(name, "skipped")
        statuses.setdefault(name, "running" if reached and not held else "ahead")
    withheld = await withheld_nodes(call, id)
    inner_calls = [step for step in await services.db.read_bulk(steps.inner_calls, run.id) if step.node in flow.nodes]
    shown = []
    for step in sorted([*recorded, *inner_calls], key=lambda step: step.created_at):
        granted = clearance.granted(ctx.version, ctx.version.roles_behind(run.flow, step.node), call.caller.level)
        fields = set() if step.node in withheld else granted
        is_inner = steps.INNER in step.key
        shown.append(
            _inner_call(step, fields is not None) if is_inner else await _timeline_step(ctx, step, edges, fields)
        )
    inner = ctx.version.roles_within(run.flow) if run.parent_id else set()
    sees_input = INPUT not in withheld and clearance.granted(ctx.version, inner, call.caller.level) is None
    return {
        "input": run.input if sees_input else None,
        "nodes": [{"name": n, "label": flow.nodes[n].label(n), "status": statuses[n]} for n in flow.ancestors],
        "edges": edges,
        "steps": shown,
    }
