"""Asking Temporal what became of an earlier workflow."""

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.service import RPCError, RPCStatusCode

from perdure.engine.runs import recovery
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread


async def fate_of(thread: Thread, run: Run) -> recovery.Fate:
    """What became of the earlier workflow that began the run."""
    try:
        await activity.client().get_workflow_handle(thread.workflow_id, run_id=run.progress.execution).result()
    except WorkflowFailureError as failure:
        return "cancelled" if isinstance(failure.cause, CancelledError) else "terminated"
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return "lost"
