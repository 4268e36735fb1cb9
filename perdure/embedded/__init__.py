"""Running an app inside the caller's own program."""

import asyncio
import atexit
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.client import AsyncClient
from perdure.embedded.thread import StackThread
from perdure.spec.errors import Unavailable

if TYPE_CHECKING:
    from perdure.workers.stack import Stack


class EmbeddedApp:
    """An app in this process. `async with` starts and stops it, or `await` starts it and `stop` stops it."""

    def __init__(self, folder: Path, port: int, settings: dict[str, Any]) -> None:
        self.asgi: ASGIApp = self._serve
        """The API, console and widget, to mount under any prefix. While the app is not running, it answers 503."""
        self._options = (folder, port, settings)
        self._thread: StackThread | None = None
        self._running: tuple[Stack, AsyncClient] | None = None

    @property
    def client(self) -> AsyncClient:
        """A client that holds the first admin key."""
        return self._parts()[1]

    @property
    def url(self) -> str:
        """The app's own address on loopback, which serves the same as `asgi`."""
        return self._parts()[0].url

    @property
    def key(self) -> str:
        """The first admin key."""
        return self._parts()[0].key

    def _parts(self) -> tuple["Stack", AsyncClient]:
        if self._running is None:
            raise RuntimeError("The app is not running. Use it inside `async with perdure.start(...) as app:`.")
        return self._running

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._thread:
            raise RuntimeError("The app is already running.")
        thread = StackThread(*self._options)
        self._thread = thread
        # Temporal is a child process, which would outlive a program that never calls `stop`.
        atexit.register(thread.stop_and_wait)
        try:
            stack = await asyncio.shield(asyncio.wrap_future(thread.started))
        except BaseException:
            await self.stop()
            raise
        self._running = (stack, AsyncClient(stack.url, stack.key))
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stop()

    async def stop(self) -> None:
        """Gives the steps under way a moment to finish. Open runs go on at the next start."""
        thread = self._thread
        running = self._running
        if thread is None:
            return
        self._running = None
        thread.stop()
        try:
            await asyncio.shield(asyncio.wrap_future(thread.ended))
        finally:
            self._thread = None
            if thread.ended.done():
                atexit.unregister(thread.stop_and_wait)
            if running:
                await running[1].close()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if self._thread and self._thread.is_serving:
            await self._thread.serve(scope, receive, send)
            return
        from starlette.requests import Request

        from perdure.api.problems import as_response

        response = await as_response(Request(scope), Unavailable("draining", "The app is not running."))
        await response(scope, receive, send)


def start(app: str | Path, *, port: int = 0, **settings: Any) -> EmbeddedApp:
    """Runs the app in that folder, with its worker and API, and with Temporal unless the settings name a server.

    Settings come from the `PERDURE_*` variables, and a keyword such as `data_dir="state"` overrides one. `port` is the
    app's own, on loopback; by default it is any that is free.
    """
    return EmbeddedApp(Path(app), port, settings)
