"""Workspaces: the files of a conversation, or of a run that has none, by path."""

import re
from collections.abc import Collection, Mapping

from sqlalchemy import exists, select

from perdure.spec.errors import Invalid, TooLarge
from perdure.store import purges, threads
from perdure.store import tables as t
from perdure.store.files import File
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx, ownership

MAX_FILES = 1000
w = t.workspaces.c


def checked_path(path: str) -> str:
    parts = path.removeprefix("./").split("/")
    if any(p in ("", ".", "..") or len(p.encode(errors="replace")) > 255 for p in parts) or re.search(
        r"[\x00-\x1f\\\ud800-\udfff]", path
    ):
        raise Invalid([("path", f"{path[:100]!r} is not a relative path within the workspace")])
    if len(path) > 500:
        raise Invalid([("path", "must be at most 500 characters")])
    return "/".join(parts)


def home_of(tx: Tx, run: Run) -> Thread:
    """Delegates and sub-flows share their conversation's, or that of the run at the top."""
    return threads.with_id(tx, run.origin_id) or threads.get(tx, threads.get(tx, run.thread_id).family)


def listing(tx: Tx, thread_id: str) -> dict[str, File]:
    columns = (t.files.c[name] for name in File.__struct_fields__)
    query = select(w.path, *columns).join_from(t.workspaces, t.files).where(w.thread_id == thread_id)
    return {row[0]: File(*row[1:]) for row in tx.rows(query.order_by(w.path))}


def check_fit(sizes: Mapping[str, int], quota: int) -> None:
    if sum(sizes.values()) > quota or len(sizes) > MAX_FILES:
        raise TooLarge("workspace_full", f"A workspace holds at most {quota // 1_000_000} MB, in {MAX_FILES} files.")
    folders = {path[: match.start()] for path in sizes for match in re.finditer("/", path)}
    for path in folders & sizes.keys():
        raise Invalid([("path", f"{path!r} would be both a file and a folder")])


def change(tx: Tx, thread: Thread, files: Mapping[str, File | None], own: bool, quota: int | None = None) -> None:
    """None removes a path. `own` files were made for the workspace, and go when no workspace has them."""
    threads.lock(tx, thread.id)
    if quota is not None:
        check_fit({path: file.size for path, file in (listing(tx, thread.id) | dict(files)).items() if file}, quota)
    replaced = tx.rows(
        t.workspaces.delete().where(w.thread_id == thread.id, w.path.in_(files)).returning(w.file_id, w.own)
    )
    place = {"thread_id": thread.id, "own": own, **ownership(thread)}
    tx.insert(t.workspaces, *({"path": path, "file_id": file.id, **place} for path, file in files.items() if file))
    release(tx, "workspace", thread.tenant, [row.file_id for row in replaced if row.own])


def attach(tx: Tx, thread: Thread, files: Collection[File], quota: int) -> None:
    """Uploads go in under their own names. Two of one name in one message are both kept."""
    named: dict[str, File | None] = {}
    for file in files:
        name = re.sub(r"[\x00-\x1f\\/]", "_", file.name).lstrip(".")[-80:] or "file"
        named[f"{len(named)}-{name}" if name in named else name] = file
    change(tx, thread, named, False, quota)


def copy(tx: Tx, source: Thread, target: Thread) -> None:
    rows = tx.rows(select(t.workspaces).where(w.thread_id == source.id))
    tx.insert(t.workspaces, *(row._asdict() | {"thread_id": target.id} for row in rows))


def empty(tx: Tx, batch: str, thread: Thread) -> None:
    rows = tx.rows(t.workspaces.delete().where(w.thread_id == thread.id).returning(w.file_id, w.own))
    release(tx, batch, thread.tenant, [row.file_id for row in rows if row.own])


def release(tx: Tx, batch: str, tenant: str, ids: Collection[str]) -> None:
    if ids:
        unused = t.files.delete().where(t.files.c.id.in_(ids), ~exists().where(w.file_id == t.files.c.id))
        purges.owe(tx, batch, tenant, "file", [row.id for row in tx.rows(unused.returning(t.files.c.id))])
