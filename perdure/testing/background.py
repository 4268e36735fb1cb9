"""Holding an async context open on a thread of its own, for tests that are not async."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def in_background(context: AbstractAsyncContextManager[T]) -> Iterator[tuple[T, asyncio.AbstractEventLoop]]:
    entered: Future[tuple[T, asyncio.AbstractEventLoop]] = Future()
    leave: Future[None] = Future()
    left: Future[None] = Future()

    async def hold() -> None:
        try:
            async with context as value:
                entered.set_result((value, asyncio.get_running_loop()))
                await asyncio.wrap_future(leave)
        except BaseException as error:
            (left if entered.done() else entered).set_exception(error)
        else:
            left.set_result(None)

    threading.Thread(target=asyncio.run, args=(hold(),), daemon=True).start()
    ready = entered.result()
    try:
        yield ready
    finally:
        leave.set_result(None)
        left.result()
