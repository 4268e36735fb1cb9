"""The recent end of each transcript, for building prompts."""

from itertools import takewhile

from cachetools import LRUCache
from msgspec import Struct

from perdure.spec.data.messages import Message
from perdure.spec.values import encode
from perdure.store.database import Database
from perdure.store.transaction import Tx
from perdure.store.work.history import newest_messages
from perdure.store.work.runs import Run

MAX_CACHED_BYTES = 16_000_000
# As many as the workflows that a worker keeps.
MAX_CACHED_TAILS = 1000


class _Tail(Struct):
    messages: list[Message]
    size: int
    # How many bytes of earlier turns it was read to cover.
    covers: int


def _weight(tail: _Tail) -> int:
    """A small tail counts for an even share, so that one limit bounds both their bytes and their number."""
    return max(tail.size, MAX_CACHED_BYTES // MAX_CACHED_TAILS)


class Transcripts:
    """A transcript only grows, so a cached tail is never wrong, and each call reads just what is new."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tails: LRUCache[str, _Tail] = LRUCache(MAX_CACHED_BYTES, getsizeof=_weight)

    async def recent(self, run: Run, size: int = 0) -> list[Message]:
        """All of this run's messages, after at least `size` bytes of earlier ones, where there are that many."""
        tail = self._tails.get(run.thread_id)
        # A tail that has outgrown its use is read afresh, which drops its oldest part.
        if tail is None or tail.covers < size or tail.size > 3 * tail.covers + 100_000:
            tail = _Tail([], 0, max(size, tail.covers if tail else 0))
        tail = await self._db.read(_extended, run, tail)
        if _weight(tail) <= MAX_CACHED_BYTES:
            self._tails[run.thread_id] = tail
        return tail.messages

    def clear(self) -> None:
        self._tails.clear()

    async def of_run(self, run: Run) -> list[Message]:
        messages = await self.recent(run)
        return list(takewhile(lambda message: message.run_id == run.id, reversed(messages)))[::-1]


def _extended(tx: Tx, run: Run, tail: _Tail) -> _Tail:
    fresh: list[Message] = []
    size = earlier = 0
    for message in newest_messages(tx, run.thread_id, tail.messages[-1].seq if tail.messages else 0):
        if message.run_id != run.id and earlier >= tail.covers:
            return _Tail(fresh[::-1], size, tail.covers)
        fresh.append(message)
        size += len(encode(message))
        earlier += len(encode(message.content)) if message.run_id != run.id else 0
    return _Tail(tail.messages + fresh[::-1], tail.size + size, tail.covers)
