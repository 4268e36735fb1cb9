"""A tool's call to another tool. It is checked, approved, put on the ledger and undone as any other call is."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TypedDict

from msgspec import structs

from perdure.engine.effects import ledger, repeats
from perdure.engine.inner.recordings import InnerRecord, Recordings
from perdure.engine.steps.context import StepContext
from perdure.spec.data.results import ToolResult, error_code
from perdure.spec.data.steps import Step, StepResult
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json
from perdure.store.transaction import Tx
from perdure.store.work import effects, steps
from perdure.store.work.effects import UNKNOWN, Effect

# Calls that were made side by side come again in any order. This is how long a new one waits for the earlier ones.
SIBLING_SECONDS = 2
POLL_SECONDS = 0.05


class _InnerStep(Step):
    """Reviews, waits and the ledger all know a call by its step's key."""

    inner_key: str = ""

    @property
    def key(self) -> str:
        return self.inner_key


class Called(TypedDict):
    result: ToolResult
    # The tool itself turned the call down.
    refused: bool
    # How often the run had been retried.
    retries: int


@dataclass
class ToolCalls:
    ctx: StepContext
    recordings: Recordings
    tool: str
    role: str | None
    # A step waits for one review at a time, so the calls that may open one take turns.
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    # What the step is to wait for, once a call has had to. The calls behind that one do not begin.
    _interruption: StepResult | None = None

    async def call(self, key: str, spec: ToolSpec, arguments: Json, asked_for: Collection[str]) -> Called | StepResult:
        """`asked_for` holds the keys of the calls that this attempt has come to."""
        if recorded := await self._recorded(key, spec):
            return recorded
        if spec.effect == "read" and not spec.approval:
            return await self._make(key, spec, arguments)
        async with self._turn:
            if self._interruption:
                return self._interruption
            await self.ctx.services.db.write(effects.note_wrapping, self.ctx.run.id, self.ctx.step.key)
            outcome = await self._unless_done_otherwise(key, spec, arguments, asked_for)
            if isinstance(outcome, StepResult):
                self._interruption = outcome
            return outcome

    async def _recorded(self, key: str, spec: ToolSpec) -> Called | None:
        db = self.ctx.services.db
        recorded: Called | None = await db.read(self.recordings.find, key)
        if recorded and not await db.read(self._still_holds, key, spec, recorded):
            await db.write(self.recordings.set_aside, key)
            return None
        return recorded

    def _still_holds(self, tx: Tx, key: str, spec: ToolSpec, recorded: Called) -> bool:
        """A failure holds until the run is retried, since the tool may have made up for it with another call."""
        run = self.ctx.run
        if recorded["result"]["status"] != "success":
            return recorded["retries"] == run.progress.retries
        if spec.effect == "read" or recorded["retries"] == run.progress.retries:
            return True
        effect = ledger.live(effects.of_step(tx, run.id, key))
        return effect is not None and effect.state != "undone"

    async def _unless_done_otherwise(
        self, key: str, spec: ToolSpec, arguments: Json, asked_for: Collection[str]
    ) -> Called | StepResult:
        """An agent that takes another course after a crash may ask for the same payment in other words."""
        made = await self.ctx.services.db.read(self.standing, self.recordings.prefix_of(spec.name))
        is_new = all(effect.key != key for effect in made)
        if is_new and (earlier := await _not_asked_for(made, asked_for)):
            choice = await repeats.choose(self._context_of(key), earlier.arguments, arguments, spec.name)
            if isinstance(choice, StepResult):
                return choice
            if choice == "keep":
                return await self._recorded(earlier.key, spec) or await self._make(earlier.key, spec, earlier.arguments)
        return await self._make(key, spec, arguments)

    def standing(self, tx: Tx, prefix: str) -> list[Effect]:
        """The calls under this prefix, and not those within them, that took effect or may have."""
        return [
            effect
            for effect in effects.of_run(tx, self.ctx.run.id)
            if effect.key.startswith(prefix) and steps.INNER not in effect.key.removeprefix(prefix)
            if effect.state in (*UNKNOWN, "succeeded", "kept")
        ]

    def _context_of(self, key: str) -> StepContext:
        step = _InnerStep(**structs.asdict(self.ctx.step))
        step.inner_key = key
        return replace(self.ctx, step=step)

    async def _make(self, key: str, spec: ToolSpec, arguments: Json) -> Called | StepResult:
        # Imported late because the call is recursive: a checked call runs a tool, which comes here.
        from perdure.engine.inner.checked_calls import InnerCheckedCall

        started_at = time.time()
        call = InnerCheckedCall(self._context_of(key), spec, self.role, arguments)
        result = await call.make()
        if isinstance(result, StepResult):
            return result
        called = Called(result=result, refused=call.refused, retries=self.ctx.run.progress.retries)
        code = error_code(result)
        label = f"tool {spec.name} in {self.tool}"
        record = InnerRecord(label, code or "success", call.arguments, called, started_at, failed=code is not None)
        kept: Called = await self.ctx.services.db.write(self.recordings.keep, key, record)
        return kept


async def _not_asked_for(made: list[Effect], asked_for: Collection[str]) -> Effect | None:
    """One of the earlier attempts' calls that this attempt does not come to."""
    patience_ends = time.monotonic() + SIBLING_SECONDS
    while True:
        left = next((effect for effect in made if effect.key not in asked_for), None)
        if left is None or time.monotonic() > patience_ends:
            return left
        await asyncio.sleep(POLL_SECONDS)
