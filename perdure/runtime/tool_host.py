"""The import of the app's tools that is in use, and the hooks that open and close each import."""

import asyncio
import logging

from perdure.runtime.findings import BadApp
from perdure.runtime.tools_module import explain
from perdure.tools.hooks import AppContext
from perdure.tools.toolbox import Toolbox

log = logging.getLogger(__name__)
SHUTDOWN_HOOK_SECONDS = 30


class ToolHost:
    def __init__(self) -> None:
        self.toolbox = Toolbox()
        # Set once start-up hooks have run.
        self._app: AppContext | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    async def start(self, toolbox: Toolbox, app: AppContext) -> None:
        """Runs the new import's start-up hooks. The old one is shut down once its calls are over."""
        app.data.mkdir(exist_ok=True)
        try:
            await toolbox.run_hooks("startup", app)
        except Exception as error:
            raise BadApp(explain(error, app.folder, "A start-up hook failed")) from None
        if self._app:
            task = asyncio.create_task(_shut_down(self.toolbox, self._app, patience=600))
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)
        self._app = app

    async def close(self) -> None:
        for task in self._retiring:
            task.cancel()
        stopping = [_shut_down(self.toolbox, self._app, patience=2)] if self._app else []
        await asyncio.gather(*stopping, *self._retiring, return_exceptions=True)


async def _shut_down(toolbox: Toolbox, app: AppContext, patience: float) -> None:
    try:
        await toolbox.until_idle(patience)
    finally:
        try:
            await asyncio.gather(*(close() for close in toolbox.closers))
            await asyncio.wait_for(toolbox.run_hooks("shutdown", app), SHUTDOWN_HOOK_SECONDS)
        except Exception:
            log.exception("A shut-down hook failed")
