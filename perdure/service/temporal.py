"""Asking Temporal how a workflow, the workers and Temporal itself are doing."""

import time
from datetime import timedelta
from urllib.parse import quote

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from perdure.engine.runs import recovery
from perdure.runtime.services import Services
from perdure.spec.data.steps import queue_of
from perdure.store.work import outbox, runs
from perdure.store.work.threads import Thread

_STATUS = WorkflowExecutionStatus


_ALIVE = (_STATUS.RUNNING, _STATUS.CONTINUED_AS_NEW)


_FATES: dict[_STATUS | None, recovery.Fate] = {None: "lost", _STATUS.COMPLETED: "lost", _STATUS.CANCELED: "cancelled"}


class TemporalMonitor:
    def __init__(self, services: Services, client: Client) -> None:
        self._services = services
        self._db = services.db
        self.client = client

    async def observe(self, thread: Thread) -> str:
        """Asks Temporal about the thread's workflow. An open run that has lost it is revived, or ended.

        Returns "terminated", "unreachable" or "well".
        """
        # Read first: a run that is open now, and whose workflow is found closed afterwards, has truly lost it.
        run = await self._db.read(runs.first_open, thread.id)
        try:
            handle = self.client.get_workflow_handle(thread.workflow_id)
            status = (await handle.describe(rpc_timeout=timedelta(seconds=1))).status
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                return "unreachable"
            status = None
        if status in _ALIVE:
            return "well"
        fate = _FATES.get(status, "terminated")
        if run and (run.progress.execution or run.created_at + outbox.GRACE < time.time()):
            await self._db.write(recovery.revive, run, fate)
        return "well" if fate == "lost" else "terminated"

    async def is_healthy(self) -> bool:
        """Asks after the namespace, so that a wrong name or key shows too."""
        try:
            request = DescribeNamespaceRequest(namespace=self.client.namespace)
            await self.client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=1))
            return True
        except RPCError:
            return False

    async def count_workers(self, kind: str) -> int | None:
        return await self.count_pollers(queue_of(self._db.task_queue, kind))

    async def count_pollers(self, name: str) -> int | None:
        queue = TaskQueue(name=name)
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace, task_queue=queue, task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
        )
        try:
            found = await self.client.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=1))
        except RPCError:
            return None
        # A poll lasts a minute, and Temporal remembers a poller for some minutes more.
        return sum(poller.last_access_time.seconds > time.time() - 70 for poller in found.pollers)

    def url_of(self, thread: Thread) -> str | None:
        settings = self._services.settings
        path = f"/namespaces/{settings.temporal_namespace}/workflows/{quote(thread.workflow_id, safe='')}"
        return settings.temporal_ui_url.rstrip("/") + path if settings.temporal_ui_url else None
