"""The audit log: for each tenant, a chain in which every entry's hash covers the one before.

Entries hold ids and digests and no user's data, so that erasing a user need not touch them.
"""

import hashlib
import json
import time
from collections.abc import Iterable

from sqlalchemy import bindparam, select, text

from perdure.spec.errors import Fault
from perdure.spec.values import Json
from perdure.store.tables import audit
from perdure.store.transaction import Tx

FIELDS = ("tenant", "seq", "at", "kind", "actor", "data", "previous")
_OF_TENANT = select(audit).where(audit.c.tenant == bindparam("tenant"))
_LAST = _OF_TENANT.order_by(audit.c.seq.desc()).limit(1)
_LOCK = text("SELECT pg_advisory_xact_lock(7368051, hashtext(:tenant))")


def hash_of(entry: Json) -> str:
    canonical = json.dumps({name: entry[name] for name in FIELDS}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def note(tx: Tx, tenant: str, kind: str, actor: str | None, **data: object) -> None:
    """Appended as the transaction's last act, so that the tenant's lock is held briefly, and taken after all others."""

    def append() -> None:
        tx.lock(_LOCK, tenant=tenant)
        last = tx.row(_LAST, tenant=tenant)
        place = {"seq": last.seq + 1 if last else 1, "previous": last.hash if last else ""}
        entry = {
            "tenant": tenant,
            "at": time.time_ns() // 1_000_000,
            "kind": kind,
            "actor": actor,
            "data": data,
        } | place
        tx.insert(audit, entry | {"hash": hash_of(entry)})

    tx.last_acts.append(append)


def page(tx: Tx, tenant: str, cursor: int, limit: int, newest_first: bool = False) -> list[Json]:
    beyond = audit.c.seq < (cursor or 2**62) if newest_first else audit.c.seq > cursor
    query = _OF_TENANT.where(beyond).order_by(audit.c.seq.desc() if newest_first else audit.c.seq).limit(limit)
    return [row._asdict() for row in tx.rows(query, tenant=tenant)]


def verify(entries: Iterable[Json], anchor: str | None = None) -> Json:
    """The last entry of a whole chain. `anchor` is a hash that was noted earlier, and must still be in it."""
    last: Json = {"seq": 0, "hash": ""}
    for entry in entries:
        if (entry["seq"], entry["previous"], entry["hash"]) != (last["seq"] + 1, last["hash"], hash_of(entry)):
            raise Fault("audit_broken", f"The audit log was altered at entry {last['seq'] + 1}.")
        last = entry
        anchor = None if entry["hash"] == anchor else anchor
    if anchor:
        raise Fault("audit_broken", "The audit log does not hold that hash, so it was cut short or rewritten.")
    return last
