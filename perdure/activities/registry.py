"""The activities that the worker registers. A new kind of node adds one line to `HANDLERS`."""

from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.common import RawValue

from perdure.activities import bookends
from perdure.activities.adopt import adopt
from perdure.activities.announce import announce
from perdure.activities.ask import ask
from perdure.activities.classify import classify
from perdure.activities.flights import Flights, with_heartbeats
from perdure.activities.ingest import ingest_next
from perdure.activities.memory import recall, remember
from perdure.activities.model import call_model
from perdure.activities.notes import take_notes
from perdure.activities.perform import Handler, perform
from perdure.activities.reply import reply
from perdure.activities.retrieve import retrieve
from perdure.activities.review import review
from perdure.activities.subflow import start, sub_flow
from perdure.activities.teamwork import publish, team
from perdure.activities.tool import call_tool
from perdure.activities.undo import undo
from perdure.activities.wait import wait
from perdure.engine.claims import Claimant
from perdure.runtime.services import Services
from perdure.spec import flows
from perdure.spec.steps import (
    ANNOUNCE,
    CLOSE_RUN,
    INGEST_NEXT,
    OPEN_RUN,
    READ_ANSWER,
    REPORT_WAIT,
    TAKE_NOTES,
    UNDO,
    CloseRequest,
    OpenRequest,
    Step,
    StepResult,
    WaitReport,
    WorkerKind,
)
from perdure.spec.tools import SEARCH_KNOWLEDGE

A = TypeVar("A")
R = TypeVar("R")

HANDLERS: dict[str, Handler] = {
    flows.ClassifyNode.activity: classify,
    flows.RetrieveNode.activity: retrieve,
    flows.RoleNode.activity: call_model,
    flows.ToolNode.activity: call_tool,
    flows.ReviewNode.activity: review,
    flows.FlowNode.activity: sub_flow,
    flows.StartNode.activity: start,
    flows.WaitNode.activity: wait,
    flows.AskNode.activity: ask,
    flows.ReplyNode.activity: reply,
    flows.RememberNode.activity: remember,
    flows.RecallNode.activity: recall,
    flows.AdoptNode.activity: adopt,
    flows.PublishNode.activity: publish,
    flows.GroupNode.activity: team,
    UNDO: undo,
}


_KINDS: dict[str, WorkerKind] = {
    flows.ClassifyNode.activity: "retrieval",
    flows.RetrieveNode.activity: "retrieval",
    f"tool {SEARCH_KNOWLEDGE.name}": "retrieval",
    flows.RememberNode.activity: "retrieval",
    flows.RecallNode.activity: "retrieval",
    flows.AdoptNode.activity: "retrieval",
    flows.RoleNode.activity: "models",
    flows.AskNode.activity: "models",
    flows.ToolNode.activity: "tools",
    UNDO: "tools",
}


def activities(
    services: Services, flights: Flights, kinds: Collection[WorkerKind]
) -> list[Callable[..., Awaitable[Any]]]:
    claimant = Claimant(services.db)

    # Dynamic, because a step's activity type is its label.
    @activity.defn(dynamic=True)
    async def any_step(arguments: Sequence[RawValue]) -> StepResult:
        step = activity.payload_converter().from_payload(arguments[0].payload, Step)
        if (kind := _KINDS.get(step.label.partition(" (")[0]) or _KINDS.get(step.kind, "workflows")) not in kinds:
            return StepResult(f"for a worker of {kind}", slow=True, elsewhere=kind)
        return await flights.join(f"{step.run}/{step.key}", lambda: take(step))

    async def take(step: Step) -> StepResult:
        result = await perform(services, claimant, step, HANDLERS[step.kind])
        if step.last and result.outcome == "ok" and not result.fired:
            result.closed = await bookends.close_run(services, CloseRequest(step.run))
        return result

    def plain(name: str, argument_type: type[A], work: Callable[[A], Coroutine[Any, Any, R]]) -> Callable[..., Any]:
        async def run(argument: A) -> R:
            if activity.info().is_local:
                return await work(argument)
            # It goes on if its heartbeat is missed, since it may hold a model's answer.
            return await with_heartbeats(flights.launch(f"{name} {argument}", lambda: work(argument)))

        # Temporal decodes the argument by this annotation.
        run.__annotations__ = {"argument": argument_type}
        return activity.defn(name=name)(run)

    return [
        any_step,
        plain(OPEN_RUN, OpenRequest, partial(bookends.open_run, services, claimant, may_read=False)),
        # The same, as a regular activity, since reading an answer may take a model call.
        plain(READ_ANSWER, OpenRequest, partial(bookends.open_run, services, claimant, may_read=True)),
        plain(ANNOUNCE, str, partial(announce, services)),
        plain(REPORT_WAIT, WaitReport, partial(bookends.report_wait, services)),
        plain(CLOSE_RUN, CloseRequest, partial(bookends.close_run, services)),
        plain(TAKE_NOTES, str, partial(take_notes, services, claimant)),
        plain(INGEST_NEXT, str, partial(ingest_next, services)),
    ]
