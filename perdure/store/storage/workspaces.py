"""Workspaces: the files of a conversation, or of a run that has none, by path."""

from collections.abc import Collection

from sqlalchemy import exists, select

from perdure.store import tables as t
from perdure.store.storage import purges
from perdure.store.storage.files import File
from perdure.store.transaction import Tx
from perdure.store.work import threads
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

w = t.workspaces.c


def home_of(tx: Tx, run: Run) -> Thread:
    """Delegates and sub-flows share their conversation's, or that of the run at the top."""
    return threads.with_id(tx, run.origin_id) or threads.get(tx, threads.get(tx, run.thread_id).family)


def listing(tx: Tx, thread_id: str) -> dict[str, File]:
    columns = (t.files.c[name] for name in File.__struct_fields__)
    query = select(w.path, *columns).join_from(t.workspaces, t.files).where(w.thread_id == thread_id)
    return {row[0]: File(*row[1:]) for row in tx.rows(query.order_by(w.path))}


def copy(tx: Tx, source: Thread, target: Thread) -> None:
    rows = tx.rows(select(t.workspaces).where(w.thread_id == source.id))
    tx.insert(t.workspaces, *(row._asdict() | {"thread_id": target.id} for row in rows))


def empty(tx: Tx, batch: str, thread: Thread) -> None:
    rows = tx.rows(t.workspaces.delete().where(w.thread_id == thread.id).returning(w.file_id, w.own))
    release(tx, batch, thread.tenant, [row.file_id for row in rows if row.own])


def release(tx: Tx, batch: str, tenant: str, ids: Collection[str]) -> None:
    if ids:
        unused = t.files.delete().where(t.files.c.id.in_(ids), ~exists().where(w.file_id == t.files.c.id))
        purges.schedule(tx, batch, tenant, "file", [row.id for row in tx.rows(unused.returning(t.files.c.id))])
