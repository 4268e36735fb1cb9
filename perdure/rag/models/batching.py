"""Running a model off the event loop, on whatever requests have gathered since its last run."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from perdure.rag.models.engines import Engine, Vectors


class Batcher:
    """A lone request never waits for company. A large one goes in pieces, so that others pass between them."""

    def __init__(self, engine: Engine, size: int) -> None:
        self._engine = engine
        self._size = size
        self._thread = ThreadPoolExecutor(1, "inference")
        self._waiting: deque[tuple[Sequence[Any], asyncio.Future[Vectors]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, inputs: Sequence[Any]) -> Vectors:
        results = []
        for start in range(0, len(inputs), self._size):
            future: asyncio.Future[Vectors] = asyncio.get_running_loop().create_future()
            self._waiting.append((inputs[start : start + self._size], future))
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            results.append(await future)
        return np.concatenate(results)

    async def _drain(self) -> None:
        while self._waiting:
            inputs: list[Any] = []
            places: dict[asyncio.Future[Vectors], slice] = {}
            while self._waiting and len(inputs) + len(self._waiting[0][0]) <= self._size:
                piece, future = self._waiting.popleft()
                if not future.done():
                    places[future] = slice(len(inputs), len(inputs) + len(piece))
                    inputs += piece
            if not inputs:
                continue
            running = asyncio.get_running_loop().run_in_executor(self._thread, self._engine, inputs)
            await asyncio.wait([running])
            for future, place in places.items():
                if not future.done():
                    error = running.exception()
                    future.set_exception(error) if error else future.set_result(running.result()[place])
