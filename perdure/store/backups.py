"""Copying a whole store, and making a copy safe to run on."""

from sqlalchemy import URL, create_engine, func, select

from perdure.spec.errors import Fault
from perdure.store import audit, inbox, jobs, lifecycle, runs
from perdure.store import tables as t
from perdure.store.database import migrate
from perdure.store.transaction import Tx, new_id


def copy(source: URL, target: URL) -> int:
    """One snapshot of the source, in one transaction, into a store that was never used. Returns the count of rows."""
    migrate(source)
    migrate(target)
    reading, writing, count = create_engine(source), create_engine(target), 0
    try:
        with reading.connect() as old, writing.begin() as new:
            if new.scalar(select(func.count()).select_from(t.facts)):
                raise Fault("store_in_use", "The store to restore into has been used. Name a new database or folder.")
            old.exec_driver_sql(
                "BEGIN" if reading.name == "sqlite" else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            for table in t.metadata.sorted_tables:
                for rows in old.execute(select(table).execution_options(yield_per=500)).mappings().partitions():
                    new.execute(table.insert(), [dict(row) for row in rows])
                    count += len(rows)
    finally:
        reading.dispose()
        writing.dispose()
    return count


def recover(tx: Tx) -> int:
    """Puts every open run on a new workflow, since Temporal's own state is now later than the store's, or gone.

    Such a run may have gone on after the backup, so it asks a person before any effect that its ledger lacks.
    """
    tx.run(t.facts.delete().where(t.facts.c.name == "queue"))
    tx.insert(t.facts, {"name": "queue", "value": new_id()[-12:]})
    tx.run(t.threads.update().values(epoch=t.threads.c.epoch + 1))
    tx.run(t.inbox.delete().where(t.inbox.c.workflow != "announce"))
    tx.run(t.runs.update().where(t.runs.c.status != "completed").values(restored=True))
    still_open = [runs.from_row(row) for row in tx.rows(select(*runs.COLUMNS).where(t.runs.c.ended_at.is_(None)))]
    for run in still_open:
        kept = {name: getattr(run, name) for name in ("cancelled_at", "unwinding", "paused", "error")}
        lifecycle.requeue(tx, run, **kept, retries=run.retries + bool(run.execution))
    for row in tx.rows(
        select(t.job_items.c.job_id, t.job_items.c.tenant).where(t.job_items.c.outcome.is_(None)).distinct()
    ):
        inbox.put(tx, jobs.entry_for(row.job_id, row.tenant, new_id()))
    for row in tx.rows(select(t.audit.c.tenant).distinct()):
        audit.note(tx, row.tenant, "store.restored", None)
    return len(still_open)
