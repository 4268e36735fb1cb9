"""Idempotency keys: making a repeated request do its work once."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from perdure.service.calls import Call
from perdure.spec.values import digest
from perdure.store.access import credentials
from perdure.store.transaction import Tx, new_id


@dataclass
class Receipt:
    # The same for every repeat of a request, and so fit to name what the request makes.
    id: str
    first_seen: float


async def once(call: Call, key: str | None, work: Callable[[Tx], object]) -> None:
    """Writes, unless a request with this key has done so before."""
    noted = await receipt(call, key)
    caller = call.caller

    def unless_repeated(tx: Tx) -> None:
        if key is None or credentials.first_time(tx, caller, noted.id):
            work(tx)

    await call.db.write_bulk(unless_repeated)


def id_of(call: Call, key: str) -> str:
    caller = call.caller
    return digest(call.db.id, caller.tenant, caller.id, caller.owner, call.address, key)


async def receipt(call: Call, key: str | None, *upload: str | bytes | None) -> Receipt:
    """`upload` stands in for a multipart body, whose boundaries differ each time that it is sent."""
    if key is None:
        return Receipt(new_id(), time.time())
    caller = call.caller
    db = call.db
    request_id = id_of(call, key)
    fingerprint = digest(*upload) if upload else hashlib.sha256(await call.payload()).hexdigest()
    return Receipt(request_id, await db.write(credentials.note_request, caller, request_id, fingerprint))
