"""For clients that send their whole history and no id: which run a history led to."""

from sqlalchemy import select

from perdure.store.tables import bookmarks
from perdure.store.transaction import Tx, ownership
from perdure.store.work import runs
from perdure.store.work.runs import Run


def find(tx: Tx, mark: str) -> Run | None:
    row = tx.row(select(bookmarks.c.run_id).where(bookmarks.c.id == mark))
    return runs.find(tx, row.run_id) if row else None


def put(tx: Tx, mark: str, run: Run) -> None:
    if not tx.insert_new(bookmarks, {"id": mark, "run_id": run.id, **ownership(run)}):
        tx.update(bookmarks, mark, run_id=run.id)
