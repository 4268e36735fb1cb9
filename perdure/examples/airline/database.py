"""The one connection that all the tools share. A real airline's own system goes here."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from perdure import AppContext, on_shutdown, on_startup

_SETUP = """
CREATE TABLE IF NOT EXISTS flights (number TEXT PRIMARY KEY, origin TEXT, destination TEXT, leaves TEXT, fare INTEGER);
CREATE TABLE IF NOT EXISTS bookings (code TEXT PRIMARY KEY, tenant, user, flight, status, made_on, key TEXT UNIQUE);
INSERT OR IGNORE INTO flights VALUES
    ('PD101', 'London', 'Lisbon', '08:15', 120),
    ('PD102', 'Lisbon', 'London', '17:40', 130),
    ('PD701', 'London', 'Singapore', '21:05', 780);
INSERT OR IGNORE INTO bookings (code, tenant, user, flight, status) VALUES
    ('KX42PL', 'default', 'demo', 'PD101', 'paid'),
    ('MB77QA', 'default', 'demo', 'PD701', 'paid');
"""

_connection: sqlite3.Connection
# Plain tools run on several threads.
_lock = threading.Lock()


@on_startup
def connect(app: AppContext) -> None:
    global _connection
    _connection = sqlite3.connect(app.data / "airline.db", check_same_thread=False)
    _connection.row_factory = sqlite3.Row
    _connection.executescript(_SETUP)


@on_shutdown
def disconnect() -> None:
    _connection.close()


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with _lock, _connection:
        yield _connection
