"""Roles that an operator has paused."""

import time

from sqlalchemy import bindparam, select

from perdure.engine.journal import writing
from perdure.engine.runs import waits
from perdure.spec.values import digest
from perdure.store.access import audit
from perdure.store.tables import pauses
from perdure.store.transaction import Tx
from perdure.store.work.runs import Run

_ONE = select(pauses.c.id).where(pauses.c.id == bindparam("id"))


def is_paused(tx: Tx, tenant: str, role: str) -> bool:
    return tx.row(_ONE, id=digest(tenant, role)) is not None


def hold(tx: Tx, run: Run, key: str, role: str) -> bool:
    """Parks the step until the role is resumed. False if it has been already."""
    tx.lock(_ONE.with_for_update(read=True), id=(id := digest(run.tenant, role)))
    with writing(tx, run) as journal:
        if held := is_paused(tx, run.tenant, role):
            waits.park(journal, key, "pause", f"role {id}")
        return held


def set_paused(tx: Tx, tenant: str, role: str, paused: bool, by: str) -> None:
    id = digest(tenant, role)
    if paused:
        tx.insert_new(pauses, {"id": id, "tenant": tenant, "owner": None, "created_at": time.time()})
    else:
        tx.run(pauses.delete().where(pauses.c.id == id))
        waits.wake(tx, f"role {id}", "resume")
    audit.note(tx, tenant, f"role.{'paused' if paused else 'resumed'}", by, role=role)
