"""Indexing the next few documents of a job."""

from perdure.runtime.services import Services
from perdure.spec.errors import Fault, Unavailable
from perdure.store import jobs

BATCH = 64


async def ingest_next(services: Services, job_id: str) -> int:
    """How many it took; none means that the job is done. An outage of the index raises, and so is retried."""
    uploads = await services.db.read_bulk(jobs.pending, job_id, BATCH)
    if uploads:
        library = await services.knowledge.library()
        try:
            await library.embedder()
        except Fault as fault:
            outcomes = [{"status": "failed", "error": fault.as_dict()}] * len(uploads)
        else:
            try:
                outcomes = await library.add(uploads[0].tenant, uploads, "api")
            except Unavailable as outage:
                services.db.live.publish(job_id, outage.as_dict())
                raise
        await services.db.write(jobs.record, job_id, uploads, outcomes)
    return len(uploads)
