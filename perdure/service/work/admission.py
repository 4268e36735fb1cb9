"""Deciding, before anything is stored, whether new work is taken on."""

import asyncio
import time
from collections import Counter

from perdure.engine import budgets
from perdure.engine.runs.lifecycle import Accepted
from perdure.runtime.services import Services
from perdure.spec.errors import Overloaded, Unavailable
from perdure.store.transaction import Tx
from perdure.store.work import overviews, runs
from perdure.telemetry.metrics import REFUSALS

LOOK_SECONDS = 0.2
# A count older than this refuses no one: requests wait for the new one.
STALE_SECONDS = 1.0
# No tenant may take more than this of the room that the others leave.
SHARE = 0.8
# Workers are behind once a run waits this long to begin. While another tenant is about, each one's share then
# shrinks, though never below the floor, until they have caught up.
SLOW_START = 0.25
COMPANY_SECONDS = 10
FLOOR = 16


class Admission:
    """Goes by the store's count of the backlog, plus what this process has admitted since it last looked."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._counts = Counter[str]()
        self._looked_at = 0.0
        self._looking: asyncio.Task[None] | None = None
        self._seen_at: dict[str, float] = {}
        self._fair_share = float("inf")

    async def _catch_up(self) -> None:
        age = time.monotonic() - self._looked_at
        if self._looking and not self._looking.done():
            if age > STALE_SECONDS:
                await asyncio.shield(self._looking)
        elif age > LOOK_SECONDS:
            self._looking = asyncio.create_task(self._look())
            await asyncio.shield(self._looking)

    async def _look(self) -> None:
        now = time.monotonic()
        before = self._counts.copy()
        rows = await self._services.db.read(overviews.backlog)
        elapsed = now - self._looked_at
        self._looked_at = now
        self._counts = Counter({row.tenant: row.runs for row in rows}) + (self._counts - before)
        recent = {tenant: at for tenant, at in self._seen_at.items() if at > now - COMPANY_SECONDS}
        self._seen_at = recent | dict.fromkeys(self._counts, now)
        if any(row.oldest and row.oldest < time.time() - SLOW_START for row in rows):
            self._fair_share = max(FLOOR, 0.8 * min(self._fair_share, max(self._counts.values())))
        else:
            self._fair_share = min(
                self._fair_share * 1.1 ** min(elapsed, 60), self._services.current.app.limits.backlog
            )

    async def admit(self, tenant: str, user: str | None, run_id: str | None) -> None:
        """`run_id` is that of an earlier request with the same Idempotency-Key, which is never refused."""
        db = self._services.db
        limits = self._services.current.app.limits
        await self._catch_up()
        try:
            if applying := budgets.of(limits, tenant, user, "requests", "tokens", "cost"):
                await db.read(budgets.check, applying)
            self._take_place(tenant, limits.backlog)
        except (Overloaded, Unavailable) as refusal:
            if run_id is None or await db.read(runs.find, run_id) is None:
                REFUSALS.labels(refusal.code).inc()
                raise

    def _take_place(self, tenant: str, size: int) -> None:
        own = self._counts[tenant]
        total = self._counts.total()
        self._seen_at[tenant] = time.monotonic()
        if total >= size:
            raise Unavailable("overloaded", f"{total} turns and runs are under way, which is the limit.", retry_after=1)
        if own >= max(1, SHARE * (size - total + own)) or (own >= self._fair_share and len(self._seen_at) > 1):
            raise Overloaded(
                "backlog_full", f"This tenant has {own} turns and runs under way, its share.", retry_after=1
            )
        self._counts[tenant] += 1

    def lighter_chat(self) -> str | None:
        busy = self._services.current.app.limits.busy
        return busy.chat if busy and self._counts.total() > busy.above + 1 else None

    def charge(self, tx: Tx, accepted: Accepted) -> Accepted:
        run = accepted.run
        limits = self._services.current.app.limits
        if not accepted.resent:
            # A message need not name its user, so the user's budget may not have been looked at yet.
            budgets.check(tx, budgets.of(limits, run.tenant, run.owner, "tokens", "cost"))
            budgets.add(tx, budgets.of(limits, run.tenant, run.owner, "requests"), 1)
        return accepted
