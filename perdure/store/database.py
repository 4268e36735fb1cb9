"""Opening the store, and running work in it."""

import asyncio
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, create_engine, exc, inspect, make_url, select, text

from perdure.limits.retries import retrying
from perdure.spec.errors import Fault, Unavailable
from perdure.store import tables
from perdure.store.engines import Engine, PostgresEngine, SqliteEngine
from perdure.store.live import Live
from perdure.store.transaction import Tx

P = ParamSpec("P")
T = TypeVar("T")

FORMAT = "0002"
_DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError)
_patient = ContextVar("patient", default=False)


class StoreDown(Unavailable):
    """Never a step's own failure: the step waits for the store, and runs again."""

    def __init__(self, error: Exception) -> None:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        super().__init__("store_unavailable", f"The database cannot be used: {cause}")


class Database:
    def __init__(self, url: URL) -> None:
        self.live = Live()
        # Postgres lists this process under it, for as long as it is connected.
        self.client_name = f"perdure-{secrets.token_hex(6)}"
        kind = SqliteEngine if url.get_backend_name() == "sqlite" else PostgresEngine
        self._engine: Engine = kind(url, self.live, self.client_name)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Names this store's task queue and search collections, so that deployments can share servers.
        self.id = ""
        self.secret = ""
        self.task_queue = ""
        self.has_webhook = False

    @classmethod
    async def open(cls, address: str) -> "Database":
        url = parse_url(address)
        try:
            await asyncio.to_thread(migrate, url)
        except (*_OUTAGES, exc.DatabaseError) as error:
            raise StoreDown(error) from None
        database = cls(url)
        database.id, database.secret, database.task_queue = await database.write(_identify)
        return database

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _guarded(lambda: self._engine.read(lambda tx: work(tx, *args, **kwargs), bulk=False))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` in a transaction, and returns once that is on disk."""
        return await _guarded(
            lambda: self._engine.write(lambda tx: work(self._for_writing(tx), *args, **kwargs), bulk=False)
        )

    async def write_unsynced(self, work: Callable[[Tx], T]) -> T:
        """For what must outlast this process, but need not outlast a power cut."""
        return await _guarded(lambda: self._engine.write(work, bulk=False, durable=False))

    async def read_bulk(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _guarded(lambda: self._engine.read(lambda tx: work(tx, *args, **kwargs), bulk=True))

    async def write_bulk(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _guarded(
            lambda: self._engine.write(lambda tx: work(self._for_writing(tx), *args, **kwargs), bulk=True)
        )

    def _for_writing(self, tx: Tx) -> Tx:
        tx.has_webhook = self.has_webhook
        return tx

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[None]:
        """A lock among all processes on this store, which a crash releases."""
        try:
            async with self._locks[name], self._engine.exclusive(name):
                yield
        except _OUTAGES as error:
            raise StoreDown(error) from error

    async def scrub(self) -> None:
        """Removes what was deleted from the database's files too."""
        await _guarded(lambda: self._engine.scrub())

    async def close(self) -> None:
        await self._engine.close()


@contextmanager
def outlasting_outages() -> Iterator[None]:
    """Within this, reads and writes wait for the store to come back, so that what is in memory is not lost."""
    token = _patient.set(True)
    try:
        yield
    finally:
        _patient.reset(token)


async def _guarded(work: Callable[[], Awaitable[T]]) -> T:
    try:
        return await _translated(work)
    except StoreDown:
        if not _patient.get():
            raise
    return await retrying(
        lambda: _translated(work), None, on_error=lambda error: isinstance(error, StoreDown), longest_pause=2
    )


async def _translated(work: Callable[[], Awaitable[T]]) -> T:
    try:
        return await work()
    except (*_OUTAGES, exc.DBAPIError) as error:
        if _is_outage(error):
            raise StoreDown(error) from error
        raise


def _is_outage(error: Exception) -> bool:
    # Postgres's class 54 is a value beyond one of its limits, which no waiting mends.
    if (getattr(getattr(error, "orig", None), "sqlstate", None) or "").startswith("54"):
        return False
    return isinstance(error, _OUTAGES) or getattr(error, "connection_invalidated", False)


def parse_url(address: str) -> URL:
    try:
        url = make_url(address)
        return url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (exc.ArgumentError, KeyError, ValueError):
        raise Fault("bad_setting", "PERDURE_DATABASE_URL must begin with sqlite:/// or postgresql://.") from None


def migrate(url: URL) -> None:
    engine = create_engine(url, connect_args={} if url.get_backend_name() == "sqlite" else {"connect_timeout": 5})
    try:
        with engine.begin() as connection:
            # One process migrates at a time, and a crash midway leaves the old format whole.
            lock = "BEGIN IMMEDIATE" if engine.name == "sqlite" else "SELECT pg_advisory_xact_lock(7368050)"
            connection.exec_driver_sql(lock)
            stamped = inspect(connection).has_table("alembic_version")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if stamped else ""
            if found > FORMAT:
                raise Fault("newer_store", f"The database has format {found}, from a newer Perdure. Upgrade Perdure.")
            if found < FORMAT:
                from alembic import command, config

                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")))
                command.upgrade(settings, "head")
    finally:
        engine.dispose()


def _identify(tx: Tx) -> tuple[str, str, str]:
    for name, size in (("id", 6), ("secret", 32)):
        tx.insert_new(tables.facts, {"name": name, "value": secrets.token_hex(size)})
    facts = {row.name: row.value for row in tx.rows(select(tables.facts))}
    return facts["id"], facts["secret"], f"perdure-{facts.get('queue', facts['id'])}"
