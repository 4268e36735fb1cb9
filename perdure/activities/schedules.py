"""What a schedule's firing does."""

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure.engine.runs import firings
from perdure.runtime.services import Services
from perdure.spec.data.steps import Firing


def schedule_id(services: Services, tenant: str, name: str) -> str:
    """It holds the store's id and not its task queue, so that a restore takes the schedule over."""
    return f"{tenant}:{name}:{services.db.id}"


async def fire(services: Services, firing: Firing) -> str:
    if run_id := await firings.fire(services, firing):
        return f"run {run_id}"
    # It was taken out of the app while no worker was there to see.
    await delete(activity.client(), schedule_id(services, firing.tenant, firing.schedule))
    return "the app no longer has this schedule"


async def delete(client: Client, id: str) -> None:
    try:
        await client.get_schedule_handle(id).delete()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
