"""Beginning a run, reporting that it waits, and ending it."""

from collections.abc import Sequence

from perdure.activities.context import RunContext
from perdure.runtime.services import Services
from perdure.spec.errors import Fault
from perdure.spec.flows import INPUT, ReplyNode, RoleNode
from perdure.spec.messages import Message, text_of
from perdure.spec.routing import fire
from perdure.spec.steps import Closed, CloseRequest, Opened, OpenRequest, StepResult, WaitReport
from perdure.spec.templates import names_in, render
from perdure.spec.values import dumps, normalized, preview
from perdure.store import lifecycle, runs, steps
from perdure.store.lifecycle import Ending
from perdure.store.transaction import AnyRow, Tx


async def open_run(services: Services, request: OpenRequest) -> Opened:
    run = await services.db.write(lifecycle.begin_next, request.thread, request.execution)
    if run is None:
        return Opened(note="no message is waiting")
    ctx = RunContext(services, run, await services.versions.get(run.version))
    note = preview(dumps(run.input) if run.conversation is None else text_of(run.input))
    opened = Opened(run.id, run.number, note, run.metadata, stopped=run.halted)
    if request.plan_id != ctx.version.plan_id(run.flow):
        opened.plan = ctx.version.plan(run.flow)
    try:
        opened.fired = fire(ctx.flow, INPUT, "ok", await ctx.scope((), ()))
    except Fault as fault:
        await services.db.write(lifecycle.finish, run, Ending("failed", error={**fault.as_dict(), "node": INPUT}))
        opened.stopped = True
    return opened


async def report_wait(services: Services, report: WaitReport) -> StepResult:
    await services.db.write(lifecycle.report_wait, report.run, report.signals)
    return StepResult()


async def close_run(services: Services, request: CloseRequest) -> Closed:
    run, outline = await services.db.read(lambda tx: (runs.get(tx, request.run), steps.outline(tx, request.run)))
    ctx = RunContext(services, run, await services.versions.get(run.version))
    ending = Ending("cancelled") if run.halted else await _ending(ctx, outline, request.failed_node)

    def finish(tx: Tx) -> bool:
        lifecycle.finish(tx, run, ending, steps.total_usage(outline))
        return runs.first_open(tx, run.thread_id) is not None

    more = await services.db.write(finish)
    note = run.error["message"] if run.error else run.reply["content"] if run.reply else ""
    return Closed(run.status, preview(note), more)


async def _ending(ctx: RunContext, outline: Sequence[AnyRow], failed: str | None) -> Ending:
    flow = ctx.flow
    if failed:
        error = (await ctx.scope([failed], flow.nodes))[failed]["error"]
        # What the node produced stays with its step, out of an end user's sight.
        shown = {key: value for key, value in error.items() if key not in ("raw", "output")}
        return Ending("failed", error={**shown, "node": failed})
    speaker = _last_speaker(ctx, outline)
    scope = await ctx.scope({*names_in(flow.output), speaker}, flow.nodes)
    try:
        output = normalized(render(flow.output, scope))
    except (Fault, TypeError, ValueError) as error:
        return Ending("failed", error={"code": "template_error", "message": str(error), "node": "output"})
    if not speaker:
        return Ending("completed", output=output)
    node, said = flow.nodes[speaker], scope[speaker]
    reply = Message("assistant", "reply", node.role if isinstance(node, RoleNode) else speaker)
    if ctx.speaks_text(speaker):
        reply.content, reply.citations, reply.partial = said["content"], said["citations"], "partial" in said
    else:
        reply.content = dumps(said)
    return Ending(
        "completed", reply, said if flow.output is None and ctx.run.flow not in ctx.version.app.flows else output
    )


def _last_speaker(ctx: RunContext, outline: Sequence[AnyRow]) -> str:
    """The last role or reply to end, leaving out any draft that went on to a review and was not approved."""
    flow = ctx.flow
    refused = [step.node for step in outline if step.outcome in ("rejected", "error") and _is_review(ctx, step.node)]
    drafts = {name for review in refused for name in flow.ancestors[review] if isinstance(flow.nodes[name], RoleNode)}
    ended = [step.node for step in outline if step.outcome == "ok" and step.node not in drafts]
    speakers = [name for name in ended if isinstance(flow.nodes[name], RoleNode | ReplyNode)]
    # Workers' clocks may differ, so the graph overrules them where it can.
    final = [name for name in speakers if not any(name in flow.ancestors[other] for other in speakers)]
    return final[-1] if final else ""


def _is_review(ctx: RunContext, name: str) -> bool:
    return ctx.flow.nodes[name].kind == "review"
