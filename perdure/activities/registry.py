"""The activities that the worker registers. A new kind of node adds one line to `HANDLERS`."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from typing import Any, TypeVar, get_type_hints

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
    Step,
    StepResult,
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
    # Dynamic, because a step's activity type is its label.
    @activity.defn(dynamic=True)
    async def any_step(arguments: Sequence[RawValue]) -> StepResult:
        step = activity.payload_converter().from_payload(arguments[0].payload, Step)
        if (kind := _KINDS.get(step.label.partition(" (")[0]) or _KINDS.get(step.kind, "workflows")) not in kinds:
            return StepResult(f"for a worker of {kind}", slow=True, elsewhere=kind)
        return await flights.join(f"{step.run}/{step.key}", lambda: take(step), may_drop=not step.effectful)

    async def take(step: Step) -> StepResult:
        result = await perform(services, step, HANDLERS[step.kind])
        if step.last and result.outcome == "ok" and not result.fired:
            result.closed = await bookends.close_run(services, CloseRequest(step.run))
        return result

    def plain(name: str, work: Callable[[Services, A], Coroutine[Any, Any, R]]) -> Callable[..., Awaitable[Any]]:
        async def run(argument: A) -> R:
            if activity.info().is_local:
                return await work(services, argument)
            task = asyncio.create_task(work(services, argument))
            try:
                return await with_heartbeats(task)
            finally:
                task.cancel()

        # Temporal decodes the argument by this annotation.
        _, argument_type, result_type = get_type_hints(work).values()
        run.__annotations__ = {"argument": argument_type, "return": result_type}
        return activity.defn(name=name)(run)

    return [
        any_step,
        plain(OPEN_RUN, bookends.open_run),
        plain(READ_ANSWER, bookends.read_answer),
        plain(ANNOUNCE, announce),
        plain(REPORT_WAIT, bookends.report_wait),
        plain(CLOSE_RUN, bookends.close_run),
        plain(TAKE_NOTES, take_notes),
        plain(INGEST_NEXT, ingest_next),
    ]
