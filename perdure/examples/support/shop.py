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
CHINESE = {
    "Enamel kettle": "搪瓷水壶",
    "Espresso machine": "意式咖啡机",
    "Stand mixer": "立式搅拌机",
    "Bread knife": "面包刀",
    "shipped": "已发货",
    "delivered": "已送达",
    "refunded": "已退款",
}
ALSO_CALLED = {
    "Enamel kettle": ["teapot", "搪瓷水壶", "烧水壶", "茶壶"],
    "Espresso machine": ["espresso", "coffee machine", "coffee maker", "意式咖啡机"],
    "Stand mixer": ["立式搅拌机", "搅拌器", "厨师机"],
    "Bread knife": ["面包刀"],
}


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
