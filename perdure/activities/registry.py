"""The activities that the worker registers."""

from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.common import RawValue

from perdure.activities import schedules
from perdure.activities.in_flight import InFlightTasks, with_heartbeats
from perdure.activities.ingest import ingest_next
from perdure.activities.webhook import announce
from perdure.activities.workflow_fate import fate_of
from perdure.engine.agent.note_taking import take_notes
from perdure.engine.effects.undo import undo
from perdure.engine.runs import boundaries
from perdure.engine.steps.claims import Claimant
from perdure.engine.steps.handlers import StepKind, node_steps
from perdure.engine.steps.perform import perform
from perdure.runtime.services import Services
from perdure.spec.data.steps import (
    ANNOUNCE,
    CLOSE_RUN,
    FIRE,
    INGEST_NEXT,
    OPEN_RUN,
    READ_ANSWER,
    REPORT_WAIT,
    TAKE_NOTES,
    UNDO,
    CloseRequest,
    Ended,
    Firing,
    OpenRequest,
    Step,
    StepResult,
    Unfinished,
    WaitReport,
    WorkerKind,
)

A = TypeVar("A")
R = TypeVar("R")


def activities(
    services: Services, in_flight: InFlightTasks, kinds: Collection[WorkerKind]
) -> list[Callable[..., Awaitable[Any]]]:
    claimant = Claimant(services.db)
    step_kinds = node_steps() | {UNDO: StepKind(undo, "tools")}

    # Dynamic, because a step's activity type is its label.
    @activity.defn(dynamic=True)
    async def any_step(arguments: Sequence[RawValue]) -> StepResult:
        step = activity.payload_converter().from_payload(arguments[0].payload, Step)
        kind = step.worker or step_kinds[step.kind].worker
        if kind not in kinds:
            return Unfinished(f"for a worker of {kind}", elsewhere=kind)
        return await in_flight.join(f"{step.run}/{step.key}", lambda: take(step))

    async def take(step: Step) -> StepResult:
        result = await perform(services, claimant, step, step_kinds[step.kind].handler)
        if step.last and isinstance(result, Ended) and result.outcome == "ok" and not result.fired:
            result.closed = await boundaries.close_run(services, CloseRequest(step.run))
        return result

    def plain(name: str, argument_type: type[A], work: Callable[[A], Coroutine[Any, Any, R]]) -> Callable[..., Any]:
        async def run(argument: A) -> R:
            if activity.info().is_local:
                return await work(argument)
            # It goes on if its heartbeat is missed, since it may hold a model's answer.
            return await with_heartbeats(in_flight.launch(f"{name} {argument}", lambda: work(argument)))

        # Temporal decodes the argument by this annotation.
        run.__annotations__ = {"argument": argument_type}
        return activity.defn(name=name)(run)

    return [
        any_step,
        plain(OPEN_RUN, OpenRequest, partial(boundaries.open_run, services, claimant, fate_of, may_read=False)),
        # The same, as a regular activity, since reading an answer may take a model call.
        plain(READ_ANSWER, OpenRequest, partial(boundaries.open_run, services, claimant, fate_of, may_read=True)),
        plain(FIRE, Firing, partial(schedules.fire, services)),
        plain(ANNOUNCE, str, partial(announce, services)),
        plain(REPORT_WAIT, WaitReport, partial(boundaries.report_wait, services)),
        plain(CLOSE_RUN, CloseRequest, partial(boundaries.close_run, services)),
        plain(TAKE_NOTES, str, partial(take_notes, services, claimant)),
        plain(INGEST_NEXT, str, partial(ingest_next, services)),
    ]
