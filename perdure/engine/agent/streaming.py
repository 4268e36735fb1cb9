"""Storing an answer's text in batches while it is being generated."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from perdure.engine.agent import guards
from perdure.engine.journal import writing
from perdure.engine.steps.context import StepContext
from perdure.spec.errors import Fault
from perdure.store.database import StoreDown
from perdure.store.transaction import Tx

# The first batch waits only for tokens that arrived together with the first.
FIRST_DELAY = 0.005
INTERVAL = 0.05


class TextStream:
    def __init__(self, ctx: StepContext, role: str) -> None:
        self._ctx = ctx
        self._role = role
        self._is_guarded = bool(ctx.version.app.roles[role].guards.output)
        self._has_tripped = False
        self._text: Callable[[], str] | None = None
        self._task: asyncio.Task[None] | None = None

    def changed(self, text: Callable[[], str]) -> None:
        if self._ctx.step.stream:
            self._text = text
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._pump())

    async def _pump(self) -> None:
        ctx = self._ctx
        await asyncio.sleep(FIRST_DELAY)
        while self._text:
            text = self._text()
            self._text = None
            if self._is_guarded:
                text = await self._cleared(text)
            with suppress(StoreDown):  # The next batch, or the step's own record, brings the stream up to date.
                if text != (ctx.run.progress.shown or ""):
                    await ctx.services.db.write(self._show, text)
                    await asyncio.sleep(INTERVAL)

    async def _cleared(self, text: str) -> str:
        """The whole sentences so far, if they pass. After a trip nothing more is shown, and the step decides."""
        shown = self._ctx.run.progress.shown or ""
        sentences = guards.whole_sentences(text)
        if sentences != shown and not self._has_tripped:
            try:
                self._has_tripped = bool(await guards.first_trip(self._ctx, self._role, "output", sentences))
            except Fault:
                self._has_tripped = True
        return shown if self._has_tripped else sentences

    def _show(self, tx: Tx, text: str) -> None:
        with writing(tx, self._ctx.run) as journal:
            if not journal.run.halted and self._ctx.claim.is_still_mine(tx):
                journal.show(text)

    def close(self) -> None:
        if self._task:
            self._task.cancel()
