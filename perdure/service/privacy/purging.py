"""Carrying out purges: Temporal histories, files and index entries whose rows are gone."""

import asyncio
import time

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from perdure.rag.index.repair import IndexRepair
from perdure.runtime.services import Services
from perdure.service.privacy import temporal_file
from perdure.spec.errors import Fault
from perdure.store.storage import purges
from perdure.store.transaction import AnyRow

# Temporal lists a new run a moment after it has begun.
LISTING_LAG = 1
# And it removes a run's events a moment after it has stopped describing the run.
DELETION_LAG = 0.5


class Purger:
    def __init__(self, services: Services, client: Client) -> None:
        self._services = services
        self._db = services.db
        self._client = client

    async def finish(self, batch: str, patience: float) -> bool:
        """Whether all of a batch is gone in time. What is left, the janitor sees to."""
        deadline = time.monotonic() + patience
        while pending := await self._db.read(purges.pending, batch):
            try:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(0 if await self.purge_some(batch) else 0.5)
            except (Fault, RPCError):
                break
        if not pending:
            # Another round may have settled the batch, and have yet to scrub.
            await self._db.scrub()
        return not pending

    async def purge_some(self, batch: str | None) -> int:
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
