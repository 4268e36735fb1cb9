"""The insurer's own books: policies, the receipts it has seen, and the ledger of payments."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

# `payments.reference` is not unique, as in many real ledgers: nothing here would stop a second payment.
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS policies (
    tenant TEXT, id TEXT, holder TEXT, currency TEXT, cover INTEGER, fast_limit INTEGER, max_age_days INTEGER,
    PRIMARY KEY (tenant, id)
);
CREATE TABLE IF NOT EXISTS receipts (tenant TEXT, mark TEXT, claim TEXT, PRIMARY KEY (tenant, mark));
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY, tenant TEXT, policy_id TEXT, claim TEXT, cents INTEGER, reference TEXT
);
INSERT OR IGNORE INTO policies VALUES
    ('default', 'P-1001', 'demo', 'MYR', 1000000000, 50000, NULL),
    ('default', 'P-1002', 'demo', 'CNY', 2000000, 100000, 365),
    ('default', 'P-2001', 'other', 'MYR', 10000, 5000, 90);
"""
POLICY = """
SELECT *, cover - (SELECT coalesce(sum(cents), 0) FROM payments WHERE tenant = p.tenant AND policy_id = p.id) AS left
FROM policies p WHERE tenant = ? AND holder = ? AND id = ?
"""


class Books:
    path: Path

    def open(self, path: Path) -> None:
        self.path = path
        with closing(sqlite3.connect(path, timeout=10)) as db:
            db.executescript(SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=10)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            yield db
