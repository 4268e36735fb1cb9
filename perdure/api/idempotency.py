"""`Idempotency-Key`: making a repeated request do its work once."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Header, Request

from perdure.service.callers import Caller
from perdure.spec.values import digest
from perdure.store.access import credentials
from perdure.store.transaction import Tx, new_id

IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="Makes a repeat of this request safe.")
]


@dataclass
class Receipt:
    # The same for every repeat of a request, and so fit to name what the request makes.
    id: str
    first_seen: float


async def once(request: Request, key: str | None, work: Callable[[Tx], object]) -> None:
    """Writes, unless a request with this key has done so before."""
    noted = await receipt(request, key)
    caller = request.state.caller

    def unless_repeated(tx: Tx) -> None:
        if key is None or credentials.first_time(tx, caller, noted.id):
            work(tx)

    await request.app.state.services.db.write_bulk(unless_repeated)


def id_of(request: Request, key: str) -> str:
    caller: Caller = request.state.caller
    return digest(request.app.state.services.db.id, caller.tenant, caller.id, caller.owner, request.scope["path"], key)


async def receipt(request: Request, key: str | None, *upload: str | bytes | None) -> Receipt:
    """`upload` stands in for a multipart body, whose boundaries differ each time that it is sent."""
    if key is None:
        return Receipt(new_id(), time.time())
    caller: Caller = request.state.caller
    db = request.app.state.services.db
    request_id = id_of(request, key)
    fingerprint = digest(*upload) if upload else hashlib.sha256(await request.body()).hexdigest()
    return Receipt(request_id, await db.write(credentials.note_request, caller, request_id, fingerprint))
