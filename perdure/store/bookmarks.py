"""For clients that send their whole history and no id: which run a history led to."""

from sqlalchemy import select

from perdure.store import runs
from perdure.store.runs import Run
from perdure.store.tables import bookmarks
from perdure.store.transaction import Tx, ownership


def find(tx: Tx, mark: str) -> Run | None:
    row = tx.row(select(bookmarks.c.run_id).where(bookmarks.c.id == mark))
    return runs.find(tx, row.run_id) if row else None


def put(tx: Tx, mark: str, run: Run) -> None:
    if not tx.insert_new(bookmarks, {"id": mark, "run_id": run.id, **ownership(run)}):
        tx.update(bookmarks, mark, run_id=run.id)
