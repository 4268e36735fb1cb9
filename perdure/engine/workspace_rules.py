"""What a workspace may hold, and changing it."""

import re
from collections.abc import Collection, Mapping

from perdure.spec.errors import Invalid, TooLarge
from perdure.store import tables as t
from perdure.store.storage.files import File
from perdure.store.storage.workspaces import listing, release, w
from perdure.store.transaction import Tx, ownership
from perdure.store.work import threads
from perdure.store.work.threads import Thread

MAX_FILES = 1000


def checked_path(path: str) -> str:
    parts = path.removeprefix("./").split("/")
    if any(p in ("", ".", "..") or len(p.encode(errors="replace")) > 255 for p in parts) or re.search(
        r"[\x00-\x1f\\\ud800-\udfff]", path
    ):
        raise Invalid([("path", f"{path[:100]!r} is not a relative path within the workspace")])
    if len(path) > 500:
        raise Invalid([("path", "must be at most 500 characters")])
    return "/".join(parts)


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
