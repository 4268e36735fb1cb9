"""Looks after the index with no one asking: repairs it, compacts it, and carries a change of model through."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from perdure.rag.index.repair import IndexRepair
from perdure.rag.ingest import reembedding
from perdure.rag.ingest.library import Library
from perdure.spec.errors import Fault
from perdure.store.knowledge import documents, embeddings

log = logging.getLogger(__name__)

TICK_SECONDS = 2
# A restart can fall between two ticks, so the busiest tenants' newest chunks are looked at in any case.
GLANCE_SECONDS = 15
BUSIEST = 20
AUDIT_SECONDS = 6 * 3600


async def repeat(chore: Callable[[], Awaitable[bool | None]], on_failure: Callable[[], None]) -> None:
    """A chore that returns true has more to do at once."""
    busy = False
    complaint = ""
    while True:
        await asyncio.sleep(0 if busy else TICK_SECONDS)
        try:
            busy = bool(await chore())
            complaint = ""
        except Exception as error:
            if not complaint:
                log.warning("The index is not being kept: %s", error, exc_info=not isinstance(error, Fault))
            busy = False
            complaint = str(error)
            on_failure()


class IndexMaintainer:
    """Every worker has one. They take turns, and repeating another's work does no harm."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._db = library.db
        # Whatever happened before this process began is unknown, and so counts as an outage.
        self._troubled = True
        self._glanced_at = self._audited_at = time.monotonic()
        self._audit_due = False
        # For each tenant, the revision last seen, since when, and how often it has been tidied.
        self._seen: dict[str, tuple[str, float, int]] = {}
        self._resume_after = ""

    async def run(self) -> None:
        await asyncio.gather(
            *(repeat(chore, self._note_trouble) for chore in (self._watch, self._audit, self._succeed))
        )

    def _note_trouble(self) -> None:
        self._troubled = True

    async def _audits(self) -> list[IndexRepair]:
        model = await self._library.active()
        tenants = await self._db.read(documents.revisions)
        return [IndexRepair(self._library, model, tenant) for tenant in tenants]

    async def _watch(self) -> None:
        audits = await self._audits()
        if not audits:
            return
        index = await self._library.index(audits[0].model)
        await index.ping()
        if self._troubled or time.monotonic() > self._glanced_at + GLANCE_SECONDS:
            troubled = self._troubled
            self._troubled = False
            repaired = 0
            async with self._db.exclusive("watch"):
                for audit in audits if troubled else audits[:BUSIEST]:
                    repaired += await audit.check_newest(troubled and index.loses_vectors)
            if repaired:
                log.warning("The index had lost %d chunks, which are now restored.", repaired)
            self._glanced_at, self._audit_due = time.monotonic(), self._audit_due or troubled or bool(repaired)

    async def _audit(self) -> None:
        if self._audit_due or time.monotonic() > self._audited_at + AUDIT_SECONDS:
            self._audit_due = False
            self._audited_at = time.monotonic()
            async with self._db.exclusive("audit"):
                for audit in await self._audits():
                    await audit.check_all()
        await self._tidy()

    async def _tidy(self) -> None:
        """Once when a tenant falls quiet, and again when what that left behind is old enough to remove."""
        model = await self._library.active()
        now = time.monotonic()
        for tenant, revision in (await self._db.read(documents.revisions)).items():
            seen, since, times = self._seen.get(tenant, ("", now, 0))
            if seen != revision:
                self._seen[tenant] = revision, now, 0
            elif times == 0 or (times == 1 and now > since + 60):
                await IndexRepair(self._library, model, tenant).tidy()
                self._seen[tenant] = revision, now, times + 1

    async def _succeed(self) -> bool:
        rollout = await self._db.read(embeddings.rollout)
        if rollout.next:
            async with self._db.exclusive("reembedding"):
                self._resume_after = await reembedding.advance(self._library, self._resume_after)
        elif rollout.retired:
            await asyncio.sleep(TICK_SECONDS)  # Searches that began on the old index finish first.
            await reembedding.clear_away(self._library)
        return rollout.next is not None
