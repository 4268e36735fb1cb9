"""Concurrency caps under which tenants take turns."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager


class Cap:
    """A free place goes to the next tenant in the round, however many another has waiting."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def acquire(self, tenant: str) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # The place had just been given.
                self.release()
            raise

    def release(self) -> None:
        while self._waiting:
            line = self._waiting.pop(tenant := next(iter(self._waiting)))
            turn = line.popleft()
            if line:
                self._waiting[tenant] = line
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1


class Caps:
    def __init__(self) -> None:
        self._caps: dict[tuple[Hashable, int], Cap] = {}

    def get(self, name: Hashable, size: int) -> Cap:
        if (name, size) not in self._caps:
            self._caps[name, size] = Cap(size)
        return self._caps[name, size]

    @asynccontextmanager
    async def held(self, name: Hashable, size: int | None, tenant: str) -> AsyncIterator[None]:
        if size is None:
            yield
            return
        await (cap := self.get(name, size)).acquire(tenant)
        try:
            yield
        finally:
            cap.release()
