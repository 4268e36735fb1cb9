"""Carrying out purges: Temporal histories, files and index entries whose rows are gone.

It also applies retention, and the time limit on messages between roles.
"""

import asyncio
import logging
import time

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from perdure.engine.agent import messaging
from perdure.rag.index.repair import IndexRepair
from perdure.runtime.services import Services
from perdure.service.privacy import erasure, temporal_file
from perdure.spec.errors import Fault
from perdure.store.storage import purges
from perdure.store.transaction import AnyRow
from perdure.store.work import agent_messages, runs

log = logging.getLogger(__name__)

ROUND_SECONDS = 5
# Temporal lists a new run a moment after it has begun.
LISTING_LAG = 1
# And it removes a run's events a moment after it has stopped describing the run.
DELETION_LAG = 0.5


class Janitor:
    def __init__(self, services: Services, client: Client) -> None:
        self._services = services
        self._db = services.db
        self._client = client

    async def run(self) -> None:
        retention = self._services.settings.retention
        expired_at = 0.0
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            try:
                if retention and time.time() > expired_at + min(600, retention / 10):
                    while await self._db.write_bulk(erasure.forget_some_expired, time.time() - retention):
                        await self._round(None)
                    expired_at = time.time()
                while await self._round(None):
                    pass
                for letter in await self._db.read(agent_messages.overdue):
                    await self._expire(letter)
            except (Fault, RPCError, OSError) as error:
                log.warning("Something that was erased is not yet purged: %s", error)

    async def _expire(self, letter: agent_messages.AgentMessage) -> None:
        if run := await self._db.read(runs.find, letter.id):
            await self._db.write(
                messaging.expire, letter, (await self._services.versions.get(run.version)).app.messages.timeout
            )
        else:  # Its recipient's run was deleted.
            letter.status = "cancelled"
            letter.due_at = None
            await self._db.write(agent_messages.save, letter)

    async def finish(self, batch: str, patience: float) -> bool:
        """Whether all of a batch is gone in time. What is left, `run` sees to."""
        deadline = time.monotonic() + patience
        while pending := await self._db.read(purges.pending, batch):
            try:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(0 if await self._round(batch) else 0.5)
            except (Fault, RPCError):
                break
        if not pending:
            # Another round may have settled the batch, and have yet to scrub.
            await self._db.scrub()
        return not pending

    async def _round(self, batch: str | None) -> int:
        pending = await self._db.read(purges.pending, batch)
        results = await asyncio.gather(*map(self._purge, pending), return_exceptions=True)
        done = [purge for purge, result in zip(pending, results, strict=True) if result is True]
        if any(purge.kind == "history" for purge in done) and not await self._scrub_temporal():
            done = [purge for purge in done if purge.kind != "history"]
        if done:
            await self._db.write(purges.complete, [purge.id for purge in done])
            await self._db.scrub()
        elif error := next((result for result in results if isinstance(result, Exception)), None):
            raise error
        return len(done)

    async def _scrub_temporal(self) -> bool:
        """False if it must be tried again. The files of any Temporal but the embedded one are its operator's."""
        folder = self._services.settings.data_dir
        if not (folder / temporal_file.NAME).exists():
            return True
        await asyncio.sleep(DELETION_LAG)
        return await asyncio.to_thread(temporal_file.empty_wal, folder)

    async def _purge(self, purge: AnyRow) -> bool:
        if purge.kind == "history":
            aged = int(purge.id[:11], 16) / 1000 < time.time() - LISTING_LAG
            return not await self._delete_runs(purge.target) and aged
        if purge.kind == "file":
            await self._services.files.discard(purge.target)
        elif purge.kind == "memory":
            await self._services.memory.index.scrub(purge.tenant)
        else:
            library = self._services.knowledge.library
            await IndexRepair(library, await library.active(), purge.tenant).scrub()
        return True

    async def _delete_runs(self, workflow_id: str) -> int:
        """Asks for each run to be deleted, which Temporal does in its own time. Returns how many are still there."""
        # Its calls to other workers have ids that begin with its own.
        query = f'WorkflowId STARTS_WITH "{workflow_id}"'
        listed = [(run.id, run.run_id) async for run in self._client.list_workflows(query)]
        left = 0
        for id, run_id in ((workflow_id, None), *listed):
            try:
                handle = self._client.get_workflow_handle(id, run_id=run_id)
                run = await handle.describe()
                left += 1
                if run.status == WorkflowExecutionStatus.RUNNING:
                    await handle.terminate(reason="erased")
                execution = WorkflowExecution(workflow_id=id, run_id=run.run_id)
                await self._client.workflow_service.delete_workflow_execution(
                    DeleteWorkflowExecutionRequest(namespace=self._client.namespace, workflow_execution=execution)
                )
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
        return max(left, len(listed))
