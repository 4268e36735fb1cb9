"""API keys, of which only hashes are kept, and receipts for `Idempotency-Key`."""

import hashlib
import time

from msgspec import Struct, structs
from sqlalchemy import bindparam, select

from perdure.spec.errors import Invalid
from perdure.store.tables import keys, receipts
from perdure.store.transaction import Owned, Tx, ownership


class Key(Struct):
    id: str
    tenant: str
    scopes: list[str]
    subject: str | None = None
    queues: list[str] | None = None


_BY_HASH = select(*(keys.c[name] for name in Key.__struct_fields__)).where(keys.c.hash == bindparam("hash"))
_RECEIPT = select(receipts.c.fingerprint, receipts.c.created_at).where(receipts.c.id == bindparam("id"))


def _hash(secret: str) -> str:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def add_key(tx: Tx, key: Key, secret: str) -> None:
    tx.insert_new(keys, structs.asdict(key) | {"hash": _hash(secret), "created_at": time.time()})


def find_key(tx: Tx, secret: str) -> Key | None:
    row = tx.row(_BY_HASH, hash=_hash(secret))
    return Key(*row) if row else None


def first_time(tx: Tx, holder: Owned, request_id: str) -> bool:
    """For a request that makes nothing to be found again. Call it in the transaction that carries the request out."""
    return tx.insert_new(receipts, {"id": f"{request_id} done", "fingerprint": "", **ownership(holder)})


def note_request(tx: Tx, holder: Owned, request_id: str, fingerprint: str) -> float:
    """When this request was first seen. Refuses a different request under the same id."""
    tx.insert_new(receipts, {"id": request_id, "fingerprint": fingerprint, **ownership(holder)})
    (first,) = tx.rows(_RECEIPT, id=request_id)
    if first.fingerprint != fingerprint:
        raise Invalid([("Idempotency-Key", "was already used for a different request")], "idempotency_key_reused")
    return float(first.created_at)
