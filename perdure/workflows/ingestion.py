"""The workflow of an indexing job."""

from temporalio import workflow

from perdure.spec.data.steps import INGEST_NEXT
from perdure.workflows.driver import start


@workflow.defn(name="Ingestion")
class Ingestion:
    @workflow.run
    async def run(self, job_id: str) -> None:
        while await start(INGEST_NEXT, job_id, int, local=False, on="retrieval"):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job_id)
