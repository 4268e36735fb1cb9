"""Telling a worker that has died from one that is only slow or frozen."""

import os
import secrets
import socket
import uuid
from functools import cache
from pathlib import Path

import psutil

from perdure.spec.values import digest
from perdure.store.database import Database
from perdure.store.transaction import Tx
from perdure.store.work import claims

# Tells this process from an earlier one that had the same process id, as in a restarted container.
_INCARNATION = secrets.token_hex(4)


@cache
def _machine() -> str:
    """The same for exactly those processes that can see each other's ids."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    if boot.exists():
        return digest(boot.read_text(), os.readlink("/proc/self/ns/pid"))[:16]
    return digest(socket.gethostname(), uuid.getnode())[:16]


def worker_name(db: Database) -> str:
    return f"{_machine()}:{os.getpid()}:{_INCARNATION}:{db.client_name}"


def is_dead(worker: str) -> bool:
    """True only on proof, which a worker on another machine can never give."""
    machine, pid, incarnation, _ = worker.split(":")
    if machine != _machine():
        return False
    if int(pid) == os.getpid():
        return incarnation != _INCARNATION
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def is_present(tx: Tx, worker: str) -> bool:
    """Whether it may still finish what it began. A frozen process keeps its connection, and a dead one does not."""
    machine, _, _, client_name = worker.split(":")
    return not is_dead(worker) if machine == _machine() else claims.is_connected(tx, client_name)
