"""Which version serves each tenant. Every change is a new row, so the table is also the history."""

import time
from collections.abc import Sequence

from msgspec import Struct, structs
from sqlalchemy import bindparam, func, select

from perdure.spec.data.usage import NO_USAGE, added
from perdure.spec.values import Json, digest
from perdure.store import tables as t
from perdure.store.access import audit
from perdure.store.transaction import Tx, new_id
from perdure.store.work import runs, spending
from perdure.store.work.runs import Run

DEFAULT_TENANT = "default"
FOLDER = "the app folder"


class Release(Struct):
    version: str
    by: str
    canary: str | None = None
    percent: int = 0
    created_at: float = 0

    def version_for(self, name: str) -> str:
        """A conversation always lands on the same side, and raising the share moves none back."""
        return self.canary if self.canary and int(digest(self.canary, name), 16) % 100 < self.percent else self.version


_NEWEST_FIRST = (
    select(*(t.releases.c[name] for name in Release.__struct_fields__))
    .where(t.releases.c.tenant == bindparam("tenant"))
    .order_by(t.releases.c.created_at.desc())
)
_NEWEST = _NEWEST_FIRST.limit(1)


def current(tx: Tx, tenant: str) -> Release | None:
    """None for a tenant that has published nothing, which the app folder serves."""
    row = tx.row(_NEWEST, tenant=tenant)
    return Release(*row) if row else None


def current_of_each(tx: Tx) -> dict[str, str]:
    """For each tenant that has a release of its own, its version, leaving any canary aside."""
    release = t.releases.c
    newest = select(release.tenant, func.max(release.created_at).label("at")).group_by(release.tenant).subquery()
    is_newest = (release.tenant == newest.c.tenant, release.created_at == newest.c.at)
    return {row.tenant: row.version for row in tx.rows(select(release.tenant, release.version).where(*is_newest))}


def history(tx: Tx, tenant: str) -> list[Release]:
    return [Release(*row) for row in tx.rows(_NEWEST_FIRST, tenant=tenant)]


def add(tx: Tx, tenant: str, release: Release) -> None:
    before = current(tx, tenant)
    release.created_at = max(time.time(), before.created_at + 0.001 if before else 0)
    tx.insert(t.releases, structs.asdict(release) | {"id": new_id(), "tenant": tenant})
    shares = {"version": release.version, "canary": release.canary, "percent": release.percent}
    audit.note(tx, tenant, "version.released", release.by, **shares)


def last_from_folder(tx: Tx) -> str | None:
    last = tx.row(_NEWEST.where(t.releases.c.by == FOLDER), tenant=DEFAULT_TENANT)
    return last.version if last else None


def follow_folder(tx: Tx, version: str) -> None:
    if last_from_folder(tx) != version:
        add(tx, DEFAULT_TENANT, Release(version, FOLDER))


def figures(tx: Tx, tenant: str) -> dict[str, Json]:
    """For each version, its turns and runs by status, their mean time, and their usage."""
    run = t.runs.c
    totals = (func.count(), func.avg(run.ended_at - run.created_at), *spending.TOTALS)
    query = select(run.version, run.status, *totals).where(run.tenant == tenant, run.parent_id.is_(None))
    found: dict[str, Json] = {}
    for version, status, count, seconds, *used in tx.rows(query.group_by(run.version, run.status)):
        entry = found.setdefault(version, {"runs": {}, "mean_ms": None, "usage": NO_USAGE})
        entry["runs"][status] = count
        entry["usage"] = added([entry["usage"], spending.from_totals(used)])
        entry["mean_ms"] = round(seconds * 1000, 1) if status == "completed" else entry["mean_ms"]
    return found


def open_runs(tx: Tx, versions: Sequence[str], tenant: str | None) -> list[Run]:
    query = select(*runs.COLUMNS).where(t.runs.c.version.in_(versions), t.runs.c.ended_at.is_(None))
    return [runs.from_row(row) for row in tx.rows(query.where(t.runs.c.tenant == tenant) if tenant else query)]


def versions_in_use(tx: Tx) -> list[str]:
    return [row.version for row in tx.rows(select(t.runs.c.version).where(t.runs.c.ended_at.is_(None)).distinct())]
