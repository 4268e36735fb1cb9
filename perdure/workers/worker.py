"""The Temporal worker."""

from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.activities.flights import Flights
from perdure.activities.registry import activities
from perdure.runtime.services import Services
from perdure.workflows.conversation import Conversation, Flow
from perdure.workflows.ingestion import Ingestion

WORKFLOWS = (Conversation, Flow, Ingestion)
# Steps mostly wait on other servers, so many can be under way at once.
MAX_STEPS = 2000


def create_worker(services: Services, client: Client, flights: Flights) -> Worker:
    return Worker(
        client,
        task_queue=services.task_queue,
        workflows=WORKFLOWS,
        activities=activities(services, flights),
        # No user's code runs in a workflow. Import rules and replay tests keep ours deterministic.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_workflow_tasks=500,
        max_concurrent_activities=MAX_STEPS,
        max_concurrent_local_activities=MAX_STEPS,
        max_eager_activity_reservations_per_workflow_task=50,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=5),
    )
