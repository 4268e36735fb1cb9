"""Running transactions on SQLite and on Postgres."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from filelock import AsyncFileLock
from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from perdure.store.live import Live
from perdure.store.transaction import Tx
from perdure.store.work.outbox import POSTED

T = TypeVar("T")
Work = Callable[[Tx], T]

BUSY_SECONDS = 10
# A process that freezes inside a transaction loses it, and its locks, well before those who wait give up.
_TIMEOUTS = f"SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '{BUSY_SECONDS}s'"
# A long-held lock lapses too, unless its holder keeps asking.
_LAPSE = text("SET LOCAL idle_in_transaction_session_timeout = '60s'")
RENEW_SECONDS = 10
# SQLite's own default.
CHECKPOINT_PAGES = 1000
# So that Postgres notices within seconds a machine that has vanished.
_KEEPALIVES = "SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3"
_NOTIFY = text("SELECT pg_notify('perdure', note) FROM unnest(CAST(:notes AS text[])) AS note")
_LOCK = text("SELECT pg_advisory_xact_lock(hashtext(:name))")


class Engine(Protocol):
    async def read(self, work: Work[T], bulk: bool) -> T: ...
    async def write(self, work: Work[T], bulk: bool, durable: bool = True) -> T: ...
    def exclusive(self, name: str) -> AbstractAsyncContextManager[object]: ...
    async def scrub(self) -> None: ...
    async def close(self) -> None: ...


@dataclass
class _Write:
    work: Work[Any]
    bulk: bool
    durable: bool
    future: "asyncio.Future[Any]"
    tx: Tx
    value: Any = None
    error: Exception | None = None


class SqliteEngine:
    """One writer that commits in groups.

    Small statements run on the event loop. They take microseconds there, while on a thread each would queue for
    the GIL behind the loop. Only the commit, which waits for the disk, and bulk work go to a thread.
    """

    def __init__(self, url: URL, live: Live, name: str) -> None:
        self._live = live
        self._engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"check_same_thread": False, "timeout": BUSY_SECONDS},
        )
        self._writer = self._engine.connect()
        self._raw = cast(sqlite3.Connection, self._writer.connection.dbapi_connection)
        self._raw.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
        self._raw.execute("PRAGMA secure_delete=ON")
        self._raw.execute("PRAGMA busy_timeout=0")  # `_begin` waits instead, with the event loop free.
        self._reader = Tx(self._engine.connect())
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._is_durable = True
        self._queue: list[_Write] = []
        self._draining: asyncio.Task[None] | None = None

    async def read(self, work: Work[T], bulk: bool) -> T:
        return await asyncio.to_thread(self._read_apart, work) if bulk else work(self._reader)

    def _read_apart(self, work: Work[T]) -> T:
        with self._engine.connect() as connection:
            return work(Tx(connection))

    async def write(self, work: Work[T], bulk: bool, durable: bool = True) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Write(work, bulk, durable, future, Tx(self._writer)))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            group = self._queue
            self._queue = []
            is_durable = any(write.durable for write in group)
            try:
                self._set_durable(is_durable)
                await self._begin()
                if any(write.bulk for write in group):
                    await loop.run_in_executor(self._thread, self._apply, group)
                else:
                    self._apply(group)
                if is_durable:
                    await loop.run_in_executor(self._thread, self._raw.commit)
                else:
                    self._raw.commit()
            except sqlite3.Error as error:
                with suppress(sqlite3.Error):
                    self._raw.rollback()
                for write in group:
                    write.error = error
            for write in group:
                self._settle(write)

    def _set_durable(self, durable: bool) -> None:
        """Otherwise a commit neither syncs nor checkpoints, and so need not leave the loop."""
        if durable != self._is_durable:
            self._raw.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            self._raw.execute(f"PRAGMA wal_autocheckpoint={CHECKPOINT_PAGES if durable else 0}")
            self._is_durable = durable

    async def _begin(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._raw.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.005)

    def _apply(self, group: list[_Write]) -> None:
        for write in group:
            self._raw.execute("SAVEPOINT one")
            try:
                write.value = write.tx.carry_out(write.work)
            except Exception as error:
                write.error = error
                self._raw.execute("ROLLBACK TO one")
            self._raw.execute("RELEASE one")

    def _settle(self, write: _Write) -> None:
        for topic, item in () if write.error else write.tx.announcements:
            self._live.publish(topic, item)
        if write.future.done():
            return
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.value)

    def exclusive(self, name: str) -> AbstractAsyncContextManager[object]:
        return AsyncFileLock(f"{self._engine.url.database}.{name}.lock", run_in_executor=False)

    async def scrub(self) -> None:
        await self.read(lambda tx: tx.rows(text("PRAGMA wal_checkpoint(TRUNCATE)")), bulk=True)

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
        self._engine.dispose()


class PostgresEngine:
    """Other processes hear of each announcement's topic by NOTIFY, and read the rest from the store."""

    def __init__(self, url: URL, live: Live, name: str) -> None:
        self._live = live
        self._engine = create_async_engine(
            url, pool_size=20, max_overflow=0, hide_parameters=True, connect_args={"connect_timeout": 5}
        )
        event.listen(self._engine.sync_engine, "connect", _set_timeouts)
        # Apart, since a lock is held for long, and its holder must never wait for the pool that it drains.
        self._locking = create_async_engine(url, pool_size=1, max_overflow=-1, pool_pre_ping=True)
        self._reading = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        self._name = name
        self._listening = asyncio.create_task(self._listen(url.set(drivername="postgresql")))

    async def _listen(self, url: URL) -> None:
        import psycopg

        while True:
            with suppress(psycopg.Error):
                link = await psycopg.AsyncConnection.connect(
                    url.render_as_string(False), autocommit=True, application_name=self._name
                )
                async with link:
                    await link.execute(f"{_KEEPALIVES}; LISTEN perdure")
                    async for note in link.notifies():
                        sender, _, topic = note.payload.partition(" ")
                        if sender != self._name:
                            self._live.publish(topic)
            await asyncio.sleep(1)

    async def read(self, work: Work[T], bulk: bool) -> T:
        return await asyncio.shield(self._read(work))

    async def _read(self, work: Work[T]) -> T:
        async with self._reading.connect() as connection:
            return await connection.run_sync(lambda sync: work(Tx(sync)))

    async def write(self, work: Work[T], bulk: bool, durable: bool = True) -> T:
        # As on SQLite, a write that has begun goes through, even if its caller is cancelled.
        return await asyncio.shield(self._write(work))

    async def _write(self, work: Work[T]) -> T:
        def apply(sync: Connection) -> tuple[Tx, T]:
            tx = Tx(sync)
            value = tx.carry_out(work)
            # An outbox entry is delivered by the process that posted it.
            if topics := {topic for topic, _ in tx.announcements} - {POSTED}:
                tx.run(_NOTIFY, notes=[f"{self._name} {topic}" for topic in topics])
            return tx, value

        async with self._engine.begin() as connection:
            tx, value = await connection.run_sync(apply)
        for topic, item in tx.announcements:
            self._live.publish(topic, item)
        return value

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[None]:
        async with self._locking.begin() as connection:
            await connection.execute(_LAPSE)
            await connection.execute(_LOCK, {"name": f"perdure {name}"})
            renewing = asyncio.create_task(_keep_busy(connection))
            try:
                yield
            finally:
                renewing.cancel()
                await asyncio.gather(renewing, return_exceptions=True)

    async def scrub(self) -> None:
        return  # That is left to autovacuum.

    async def close(self) -> None:
        self._listening.cancel()
        await asyncio.gather(self._listening, return_exceptions=True)
        await self._engine.dispose()
        await self._locking.dispose()


def _set_timeouts(connection: Any, _: object) -> None:
    connection.cursor().execute(_TIMEOUTS)
    connection.commit()


async def _keep_busy(connection: AsyncConnection) -> None:
    while True:
        await asyncio.sleep(RENEW_SECONDS)
        await connection.execute(_LAPSE)
