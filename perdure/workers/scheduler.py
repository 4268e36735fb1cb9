"""The loop that keeps Temporal's Schedules the same as those of each tenant's app."""

import asyncio
import logging
import time
from datetime import UTC, datetime, timedelta

from temporalio import client as temporal
from temporalio.service import RPCError

from perdure.activities import schedules
from perdure.runtime.services import Services
from perdure.spec.data.steps import Firing
from perdure.spec.errors import Fault
from perdure.spec.schedules import Schedule
from perdure.spec.values import digest
from perdure.store import backups, tables
from perdure.store.apps import releases
from perdure.store.transaction import Tx
from perdure.store.work import labels, runs
from perdure.workers.calendars import times_of
from perdure.workflows.schedule import ScheduledStart

log = logging.getLogger(__name__)
ROUND_SECONDS = 2
# Even with no change, in case Temporal has lost one or someone has deleted it.
RECHECK_SECONDS = 300


class Scheduler:
    """Every worker runs it. They read the same releases, so they ask Temporal for the same."""

    def __init__(self, services: Services, client: temporal.Client) -> None:
        self._services = services
        self._client = client
        # By the id of each schedule that is set up: the version that it came from, and when it was last looked at.
        self._known: dict[str, tuple[str, float]] = {}

    async def run(self) -> None:
        while True:
            try:
                await self._round()
            except (Fault, RPCError) as error:
                log.warning("The app's schedules could not be given to Temporal: %s", error.message)
            await asyncio.sleep(ROUND_SECONDS)

    async def _round(self) -> None:
        services = self._services
        wanted = set()
        for tenant, version_id in (await services.db.read(releases.current_of_each)).items():
            app = (await services.versions.get(version_id)).app
            for name, schedule in app.schedules.items():
                id = schedules.schedule_id(services, tenant, name)
                wanted.add(id)
                known, seen_at = self._known.get(id, ("", 0))
                if known != version_id or seen_at < time.time() - RECHECK_SECONDS:
                    missed_since = await services.db.read(_missed_since, tenant, name, schedule)
                    await self._put(id, self._definition(Firing(tenant, name), schedule, app.timezone), missed_since)
                    self._known[id] = version_id, time.time()
        for id in self._known.keys() - wanted:
            await schedules.delete(self._client, id)
            del self._known[id]

    def _definition(self, firing: Firing, schedule: Schedule, app_zone: str) -> temporal.Schedule:
        times = times_of(schedule, schedule.timezone or app_zone, datetime.now(UTC))
        window = timedelta(seconds=schedule.catch_up_seconds)
        queue = self._services.db.task_queue
        # It goes in the workflow's id, and so tells whether what Temporal holds is still what is wanted.
        mark = digest(firing.tenant, repr(times), str(window), queue)[:10]
        action = temporal.ScheduleActionStartWorkflow(
            ScheduledStart.run,
            firing,
            id=f"{firing.tenant[:50]}:-:{firing.schedule}:{mark}",
            task_queue=queue,
            # The window covers Temporal's own outages, and this those of the workers.
            execution_timeout=window,
        )
        policy = temporal.SchedulePolicy(overlap=temporal.ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=window)
        return temporal.Schedule(action, times, policy)

    async def _put(self, id: str, wanted: temporal.Schedule, missed_since: datetime | None) -> None:
        def update(current: temporal.ScheduleUpdateInput) -> temporal.ScheduleUpdate | None:
            there = current.description.schedule
            # An update makes Temporal forget the firings that it has yet to catch up on.
            if _workflow_id(there) == _workflow_id(wanted):
                return None
            wanted.state = there.state  # An operator's pause stands.
            return temporal.ScheduleUpdate(wanted)

        try:
            handle = await self._client.create_schedule(id, wanted)
        except temporal.ScheduleAlreadyRunningError:
            await self._client.get_schedule_handle(id).update(update)
            return
        # Only now, or a firing could fall between the backfill's end and the schedule's beginning.
        if missed_since:
            until = datetime.now(UTC) + timedelta(seconds=1)
            await handle.backfill(temporal.ScheduleBackfill(missed_since, until, wanted.policy.overlap))


def _workflow_id(schedule: temporal.Schedule) -> str | None:
    return schedule.action.id if isinstance(schedule.action, temporal.ScheduleActionStartWorkflow) else None


def _missed_since(tx: Tx, tenant: str, name: str, schedule: Schedule) -> datetime | None:
    """A store that was restored beside a new Temporal has firings to make up, of which Temporal knows nothing."""
    of_it = (*labels.conditions(tenant, [f"schedule:{name}"]), ~tables.runs.c.by_end_user)
    newest, _ = runs.listing(tx, tenant, {}, None, 1, *of_it)
    if not newest or "due" not in newest[0].metadata or newest[0].created_at > backups.restored_at(tx):
        return None
    earliest = datetime.now(UTC) - timedelta(seconds=schedule.catch_up_seconds)
    return max(datetime.fromisoformat(newest[0].metadata["due"]), earliest)
