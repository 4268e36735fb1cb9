"""Indexing the next few documents of a job."""

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from perdure.runtime.services import Services
from perdure.spec.errors import Fault
from perdure.store.knowledge import jobs

BATCH = 128
BATCH_BYTES = 1_000_000


async def ingest_next(services: Services, job_id: str) -> int:
    """How many it took; none means that the job is done. An outage raises, and so is retried."""
    uploads = await services.db.read_bulk(jobs.pending, job_id, BATCH, BATCH_BYTES)
    try:
        return len(await services.knowledge.library.add(uploads)) if uploads else 0
    except Fault as outage:
        await services.db.write(jobs.hold_up, job_id, outage.as_dict())
        raise ApplicationError(outage.message, category=ApplicationErrorCategory.BENIGN) from None
