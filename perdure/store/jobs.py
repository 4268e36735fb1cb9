"""Indexing jobs. An upload is stored before it is acknowledged, and indexed by a workflow."""

from collections.abc import Sequence

from msgspec import Struct, structs
from sqlalchemy import select

from perdure.spec.values import Json
from perdure.store import inbox
from perdure.store.tables import job_items, jobs
from perdure.store.transaction import Tx, new_id, ownership


class Upload(Struct):
    path: str
    title: str | None
    data: bytes
    # Null where `data` is known to be UTF-8 text.
    filename: str | None
    tenant: str
    owner: str | None
    position: int = 0


def submit(tx: Tx, job_id: str, tenant: str, uploads: Sequence[Upload]) -> None:
    entry = inbox.Entry(new_id(), "ingest", job_id, f"{tenant[:50]}:-:index:{job_id}", "", "", tenant, None)
    if tx.insert_new(jobs, {"id": job_id, "total": len(uploads), **ownership(entry)}):
        rows = [structs.asdict(u) | ownership(u) | {"job_id": job_id, "position": n} for n, u in enumerate(uploads)]
        tx.insert(job_items, *rows)
        inbox.put(tx, entry)


def pending(tx: Tx, job_id: str, limit: int) -> list[Upload]:
    query = select(*(job_items.c[name] for name in Upload.__struct_fields__))
    waiting = query.where(job_items.c.job_id == job_id, job_items.c.outcome.is_(None))
    return [Upload(*row) for row in tx.rows(waiting.order_by(job_items.c.position).limit(limit))]


def record(tx: Tx, job_id: str, uploads: Sequence[Upload], outcomes: Sequence[Json]) -> None:
    for upload, outcome in zip(uploads, outcomes, strict=True):
        item = job_items.update().where(job_items.c.job_id == job_id, job_items.c.position == upload.position)
        tx.run(item, outcome=outcome, data=None)
    tx.announcements.append((job_id, None))


def progress(tx: Tx, tenant: str, job_id: str) -> list[Json]:
    """Each document's outcome so far. Empty if there is no such job."""
    query = select(job_items.c.path, job_items.c.outcome).where(
        job_items.c.job_id == job_id, job_items.c.tenant == tenant
    )
    rows = tx.rows(query.order_by(job_items.c.position))
    return [{"path": row.path, **(row.outcome or {"status": "queued"})} for row in rows]
