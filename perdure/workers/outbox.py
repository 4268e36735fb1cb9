"""Carrying the outbox to Temporal."""

import asyncio
import logging
import time
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from perdure.runtime.services import Services
from perdure.spec.data.steps import ThreadState
from perdure.spec.values import digest
from perdure.store.database import StoreDown
from perdure.store.work import outbox
from perdure.store.work.outbox import Entry

log = logging.getLogger(__name__)

DELIVERY_TIMEOUT = timedelta(seconds=4)
# A dead worker's task passes to another after this long.
TASK_TIMEOUT = timedelta(seconds=3)
SWEEP_SECONDS = 1
# A burst queues here, so that the time-out measures Temporal and not the queue.
MAX_SENDING = 32
_WORKFLOWS = {
    "conversation": "Conversation",
    "flow": "Flow",
    "ingest": "Ingestion",
    "announce": "Announcement",
    "notes": "Notes",
}
_ONCE = ("ingest", "announce")
_REUSE = WorkflowIDReusePolicy


class OutboxDispatcher:
    """Delivers each entry as soon as it is committed. A sweep delivers what a crash or an outage left behind."""

    def __init__(self, services: Services, client: Client) -> None:
        self._services = services
        self._db = services.db
        self._db.has_webhook = services.settings.webhook_url is not None
        self.client = client
        self._sending: dict[str, asyncio.Task[bool]] = {}
        self._delivered: set[str] = set()
        self._places = asyncio.Semaphore(MAX_SENDING)
        self._failures = 0

    async def run(self) -> None:
        try:
            with self._db.live.listening(outbox.POSTED, self._send):
                while True:
                    try:
                        await self._sweep()
                    except StoreDown as error:
                        log.warning("%s", error.message)
                    await asyncio.sleep(SWEEP_SECONDS)
        finally:
            for task in self._sending.values():
                task.cancel()

    async def _sweep(self) -> None:
        while True:
            # Entries are struck off in batches, to spare each turn a commit. At worst one is delivered twice.
            if done := set(self._delivered):
                await self._db.write(outbox.remove, done)
                self._delivered -= done
            due = await self._db.read(outbox.due, time.time())
            if not due or not all(await asyncio.gather(*map(self.deliver, due))):
                return

    async def deliver(self, entry: Entry) -> bool:
        """False if Temporal cannot be reached just now."""
        return entry.id in self._delivered or await asyncio.shield(self._send(entry))

    def _send(self, entry: Entry) -> "asyncio.Task[bool]":
        if entry.id not in self._sending:
            self._sending[entry.id] = task = asyncio.create_task(self._in_turn(entry))
            task.add_done_callback(lambda _: self._sending.pop(entry.id))
        return self._sending[entry.id]

    async def _in_turn(self, entry: Entry) -> bool:
        """In an outage, those in line give up with the first, instead of each waiting out its own time."""
        before = self._failures
        async with self._places:
            return self._failures == before and await self._signal_with_start(entry)

    async def _signal_with_start(self, entry: Entry) -> bool:
        settings = self._services.settings
        if entry.workflow == "announce" and settings.webhook_url is None:
            self._delivered.add(entry.id)
            return True
        state = ThreadState(entry.target, settings.idle_timeout, settings.max_history_events)
        try:
            await self.client.start_workflow(
                _WORKFLOWS[entry.workflow],
                state if entry.signal else entry.target,
                id=entry.workflow_id,
                task_queue=self._db.task_queue,
                priority=Priority(fairness_key=digest(entry.tenant)),
                task_timeout=TASK_TIMEOUT,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                id_reuse_policy=_REUSE.REJECT_DUPLICATE if entry.workflow in _ONCE else _REUSE.ALLOW_DUPLICATE,
                start_signal=entry.signal or None,
                start_signal_args=[entry.argument] if entry.signal else [],
                rpc_timeout=DELIVERY_TIMEOUT,
            )
        except WorkflowAlreadyStartedError:
            pass
        except RPCError as error:
            log.warning("Temporal did not take a signal for %s: %s", entry.workflow_id, error.message)
            self._failures += 1
            return False
        self._delivered.add(entry.id)
        return True
