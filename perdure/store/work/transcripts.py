"""The recent end of each transcript, for building prompts."""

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
    read_for: str = ""


def _weight(tail: _Tail) -> int:
    """A small tail counts for an even share, so that one limit bounds both their bytes and their number."""
    return max(tail.size, MAX_CACHED_BYTES // MAX_CACHED_TAILS)


class Transcripts:
    """A transcript only grows, so a cached tail is never wrong, and each call reads just what is new."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tails: LRUCache[str, _Tail] = LRUCache(MAX_CACHED_BYTES, getsizeof=_weight)

    async def recent(self, run: Run, size: int = 0) -> list[Message]:
        """From at least `size` bytes before this run, where there are that many, to the transcript's end."""
        tail = self._tails.get(run.thread_id)
        # A tail that has outgrown its use is read afresh, which drops its oldest part.
        if tail is None or tail.covers < size or tail.size > 3 * tail.covers + 100_000 or _is_cut(tail, run):
            tail = _Tail([], 0, max(size, tail.covers if tail else 0))
        tail = await self._db.read(_extended, run, tail)
        if _weight(tail) <= MAX_CACHED_BYTES:
            self._tails[run.thread_id] = tail
        return tail.messages

    def clear(self) -> None:
        self._tails.clear()

    async def of_run(self, run: Run) -> list[Message]:
        return split(await self.recent(run), run)[1]


def split(messages: list[Message], run: Run) -> tuple[list[Message], list[Message], list[Message]]:
    """Those from before the run, its own, and those of turns that ran while it was set aside."""
    if not run.notes.get("overtaken"):
        start = len(messages)
        while start and messages[start - 1].run_id == run.id:
            start -= 1
        return messages[:start], messages[start:], []
    start = next(at for at, message in enumerate(messages) if message.run_id == run.id)
    since = messages[start:]
    return messages[:start], [m for m in since if m.run_id == run.id], [m for m in since if m.run_id != run.id]


def _opens(message: Message, run: Run) -> bool:
    return message.run_id == run.id and message.type == "input"


def _is_cut(tail: _Tail, run: Run) -> bool:
    """A tail that was read for a later turn may begin after what an overtaken one needs."""
    return bool(run.notes.get("overtaken")) and tail.read_for != run.id


def _extended(tx: Tx, run: Run, tail: _Tail) -> _Tail:
    fresh: list[Message] = []
    size = earlier = 0
    is_past_later_turns = not run.notes.get("overtaken")
    for message in newest_messages(tx, run.thread_id, tail.messages[-1].seq if tail.messages else 0):
        is_earlier = is_past_later_turns and message.run_id != run.id
        if is_earlier and earlier >= tail.covers:
            return _Tail(fresh[::-1], size, tail.covers, run.id)
        fresh.append(message)
        size += len(encode(message))
        earlier += len(encode(message.content)) if is_earlier else 0
        is_past_later_turns = is_past_later_turns or _opens(message, run)
    return _Tail(tail.messages + fresh[::-1], tail.size + size, tail.covers, run.id)
