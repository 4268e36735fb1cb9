"""The shop's own database. In a real app this is your order system."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    tenant TEXT, id TEXT, customer TEXT, item TEXT, cents INTEGER, status TEXT, PRIMARY KEY (tenant, id)
);
CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, tenant TEXT, order_id TEXT, cents INTEGER);
INSERT OR IGNORE INTO orders VALUES
    ('default', 'A1001', 'demo', 'Enamel kettle', 3990, 'shipped'),
    ('default', 'A1002', 'demo', 'Espresso machine', 24900, 'delivered'),
    ('default', 'A1003', 'demo', 'Stand mixer', 38950, 'delivered'),
    ('default', 'B2001', 'other', 'Bread knife', 2450, 'delivered');
"""
ORDERS = """
SELECT id, item, cents, status,
       cents - (SELECT coalesce(sum(cents), 0) FROM refunds WHERE tenant = o.tenant AND order_id = o.id) AS left
FROM orders o WHERE tenant = ? AND customer = ?
"""


class Shop:
    path: Path

    def open(self, path: Path) -> None:
        self.path = path
        with closing(sqlite3.connect(path)) as db:
            db.executescript(SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=10)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            yield db
