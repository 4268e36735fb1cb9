"""What every step has in common: run once, stop when told, turn failure into an outcome, and record the result."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from perdure.activities.context import StepContext
from perdure.runtime.services import Services
from perdure.spec.errors import Fault, Unavailable
from perdure.spec.steps import UNDO, Step, StepResult, Wait
from perdure.spec.values import dumps
from perdure.store import steps, waits
from perdure.store.database import StoreDown
from perdure.store.live import stop_topic
from perdure.store.steps import Record
from perdure.telemetry import logs, tracing
from perdure.telemetry.metrics import STEPS
from perdure.telemetry.redaction import redact

log = logging.getLogger(__name__)

# A bare StepResult, such as a wait, is not recorded: the step is not over, and will run again from its start.
Handler = Callable[[StepContext], Awaitable[Record | StepResult]]

STOPPED = StepResult("stopped", stopped=True)


class _Stop:
    def __init__(self, limit: asyncio.Timeout) -> None:
        self._limit: asyncio.Timeout | None = limit

    def fire(self, _: object) -> None:
        if self._limit and not self._limit.expired():
            self._limit.reschedule(0)

    def disarm(self) -> None:
        self._limit = None


async def perform(services: Services, step: Step, handler: Handler) -> StepResult:
    started = time.time()
    try:
        async with asyncio.timeout(None) as limit:
            stop = _Stop(limit)
            with services.db.live.listening(stop_topic(step.run), stop.fire):
                run, recorded = await services.db.read(steps.look_up, step)
                over = run.ended_at is not None if step.kind == UNDO else run.halted
                if recorded or over or run.status == "queued":
                    return recorded or STOPPED
                if run.paused and await services.db.write(waits.hold, run, step.key, "pause"):
                    return StepResult("paused", wait=Wait(step.key))
                ctx = StepContext(services, run, await services.versions.get(run.version), step, stop.disarm)
                outcome = await _traced(ctx, handler)
    except TimeoutError:
        return STOPPED
    if isinstance(outcome, StepResult):
        return outcome
    if ctx.started:
        outcome.trace = (outcome.trace or {}) | {"started": ctx.started}
    return await services.db.write(steps.commit, run, step, outcome, started, ctx.also)


async def _traced(ctx: StepContext, handler: Handler) -> Record | StepResult:
    run, step, started = ctx.run, ctx.step, time.perf_counter()
    logs.subject.set({"tenant": run.tenant, "conversation_id": run.origin, "run_id": run.id})
    names = {"perdure.tenant": run.tenant, "perdure.run": run.id, "perdure.node": step.node}
    names |= {"perdure.metadata": dumps(run.metadata)} | ({"gen_ai.conversation.id": run.origin} if run.origin else {})
    with tracing.span(step.label, names, run.traceparent) as span:
        # An undo belongs to no node, so there is none to fail.
        outcome = await (handler(ctx) if step.kind == UNDO else _contained(ctx, handler))
        if isinstance(outcome, Record):
            outcome.result.note = redact(outcome.result.note)
            STEPS.labels(step.kind, outcome.result.outcome or "continued").observe(time.perf_counter() - started)
            if outcome.result.outcome == "error":
                tracing.fail(span, outcome.output["error"]["code"])
        return outcome


async def _contained(ctx: StepContext, handler: Handler) -> Record | StepResult:
    try:
        async with ctx.services.caps.held((ctx.run.flow, ctx.step.node), ctx.node.max_concurrent, ctx.run.tenant):
            return await handler(ctx)
    except StoreDown:
        raise
    except Fault as fault:
        return await ctx.fail(fault)
    except Exception as error:
        log.exception("Step %s of run %s failed", ctx.step.key, ctx.run.id)
        return await ctx.fail(Fault("internal_error", f"{type(error).__name__}; the worker's log has the details."))


async def within_limits(ctx: StepContext, work: Callable[[], Awaitable[Record]], retries: int = 0) -> Record:
    """Applies the node's `timeout` to each attempt, and repeats those that timed out or met an outage."""
    node, failures = ctx.node, 0
    while True:
        try:
            async with asyncio.timeout(node.timeout):
                return await work()
        except (TimeoutError, Unavailable) as error:
            timed_out = isinstance(error, TimeoutError) and node.timeout is not None
            # A model call has made its own retries by the time it gives up.
            spent = isinstance(error, Unavailable) and error.code == "model_unavailable"
            if (failures := failures + 1) > (retries if node.retries is None else node.retries) or spent:
                if timed_out:
                    raise Fault("timeout", f"Node {ctx.step.node} took longer than {node.timeout:g} s.") from None
                raise
            await asyncio.sleep(min(0.1 * 2**failures, 10))
