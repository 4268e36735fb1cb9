"""Removing what was deleted from the SQLite file of the embedded Temporal."""

import sqlite3
from contextlib import closing
from pathlib import Path

NAME = "temporal.db"
# Temporal leaves `user_version` alone. This value says that no free page holds old content.
_CLEAN = 1
_BUSY_SECONDS = 0.2


def rewrite_once(folder: Path) -> None:
    """A file that was written without `secure_delete` keeps deleted text in its free pages. Stop the server first."""
    if not (folder / NAME).exists():
        return
    with closing(sqlite3.connect(folder / NAME, isolation_level=None)) as db:
        if db.execute("PRAGMA user_version").fetchone()[0] != _CLEAN:
            db.execute("VACUUM")
            db.execute(f"PRAGMA user_version={_CLEAN}")


def empty_wal(folder: Path) -> bool:
    """The write-ahead log keeps earlier states of each page. False if the server was too busy to let go of it."""
    try:
        with closing(sqlite3.connect(folder / NAME, timeout=_BUSY_SECONDS)) as db:
            # The first does the copying while the server goes on writing, so that the second holds it up only briefly.
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            is_busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:
        return False
    return not is_busy
