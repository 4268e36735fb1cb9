"""The workflow of an indexing job."""

from datetime import timedelta

from temporalio import workflow

from perdure.spec.steps import INGEST_NEXT
from perdure.workflows.driver import RETRY


@workflow.defn(name="Ingestion")
class Ingestion:
    @workflow.run
    async def run(self, job_id: str) -> None:
        while await workflow.execute_activity(
            INGEST_NEXT,
            job_id,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=RETRY,
        ):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job_id)
