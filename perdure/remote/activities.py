"""Calling an activity of a Temporal worker in any language."""

from typing import Any

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, TimeoutType
from temporalio.exceptions import TimeoutError as TimedOut

from perdure.remote.web import context_for, explained
from perdure.spec.data.steps import FOREIGN_CALL, queue_of
from perdure.spec.values import Json, decode, preview
from perdure.tools.context import ToolContext, ToolError

# If no worker has taken the call by then, it certainly has not run.
START_SECONDS = 5


async def call(name: str, queue: str, activity_name: str, arguments: Json, ctx: ToolContext, timeout: float) -> Any:
    own = activity.info()
    with explained(name):
        try:
            result = await activity.client().execute_workflow(
                FOREIGN_CALL,
                args=[queue, activity_name, min(START_SECONDS, timeout / 2), timeout, arguments, context_for(ctx)],
                # Under its run's id, so that it is erased with it.
                id=f"{own.workflow_id}:{ctx.idempotency_key[:12]}",
                task_queue=own.task_queue.removesuffix(queue_of("", "tools")),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                result_type=RawValue,
            )
        except WorkflowFailureError as error:
            match error.cause.__cause__:
                case ApplicationError(type="ToolError") as refusal:
                    code = str(next(iter(refusal.details), "tool_error"))
                    raise ToolError(preview(code, 64), preview(refusal.message, 1000)) from None
                case TimedOut(type=TimeoutType.SCHEDULE_TO_START):
                    raise ToolError("service_unavailable", f"No worker of service {name} is running.") from None
            raise
        return decode(result.payload.data or b"null")
