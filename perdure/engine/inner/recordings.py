"""The records of one tool call's inner calls, which are rows of the steps table."""

import asyncio
import contextvars
import secrets
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from perdure.engine.runs import usage
from perdure.engine.steps.context import StepContext
from perdure.spec.data.replies import Usage
from perdure.spec.data.steps import Continued, node_of
from perdure.spec.data.usage import added
from perdure.spec.values import Json
from perdure.store import tables as t
from perdure.store.transaction import Tx, ownership
from perdure.store.work import runs, steps, threads

T = TypeVar("T")
# Stands where a tool's name does in a key. No tool can have it.
MODEL = "@model"


@dataclass
class InnerRecord:
    label: str
    note: str
    # For the timeline.
    given: Any
    output: Any
    started_at: float
    failed: bool = False
    spent: Sequence[Usage] = ()


class Recordings:
    """It lasts through all the attempts that one worker makes at the call."""

    def __init__(self, ctx: StepContext, key: str) -> None:
        self._ctx = ctx
        self._prefix = f"{key}{steps.INNER}"
        # An inner call is traced under the tool's span and outlasts the store's outages, from whichever thread it came.
        self._context = contextvars.copy_context()
        self._under_way: dict[str, asyncio.Task[Any]] = {}

    def key_of(self, callee: str, fingerprint: str, occurrence: int) -> str:
        """A key stands for what was asked, so a record can answer no other question."""
        return f"{self.prefix_of(callee)}{fingerprint}.{occurrence}"

    def prefix_of(self, callee: str) -> str:
        return f"{self._prefix}{callee}."

    async def join(self, key: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The work outlasts an attempt that times out, and the next attempt takes it up."""
        if key not in self._under_way:
            self._under_way[key] = asyncio.create_task(work(), context=self._context.copy())
            self._under_way[key].add_done_callback(lambda task: self._forget(key, task))
        result: T = await asyncio.shield(self._under_way[key])
        return result

    def _forget(self, key: str, task: "asyncio.Task[Any]") -> None:
        del self._under_way[key]
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case its caller has gone.

    async def close(self) -> None:
        """Stops the model calls that no one waits for any more. Calls of tools are seen to their end."""
        for key, task in self._under_way.items():
            if key.startswith(self.prefix_of(MODEL)) or not self._ctx.step.effectful:
                task.cancel()
        if self._under_way:
            await asyncio.wait(self._under_way.values())

    def find(self, tx: Tx, key: str) -> Any:
        """The recorded output, or None."""
        return steps.output_of(tx, self._ctx.run.id, key)

    def keep(self, tx: Tx, key: str, record: InnerRecord) -> Any:
        """Returns the output that stands under the key, which is another worker's if that one came first."""
        run = runs.get(tx, self._ctx.run.id)
        threads.lock(tx, run.thread_id)
        standing = self.find(tx, key)
        spent = added(record.spent) if record.spent else None
        trace: Json = {"label": record.label, "given": record.given, "failed": record.failed}
        row = {
            "run_id": run.id,
            "key": key if standing is None else _out_of_reach(key),
            "node": node_of(key),
            "result": Continued(record.note),
            "outcome": None,
            "output": record.output,
            "usage": spent,
            "trace": trace | {"retries": run.progress.retries},
            "started_at": record.started_at,
        }
        tx.insert(t.steps, row | ownership(run))
        if spent:
            usage.charge(tx, run, spent, self._ctx.services.current.app.limits)
            if run.progress.status != "running":  # The tool outlasted its time-out, and the total is made already.
                usage.add_extra(tx, run, [])
        return record.output if standing is None else standing

    def keep_unanswered(self, tx: Tx, key: str, record: InnerRecord) -> None:
        """For the timeline and the run's usage. It answers nothing."""
        self.keep(tx, _out_of_reach(key), record)

    def set_aside(self, tx: Tx, key: str) -> None:
        """The record stays in the timeline and the run's usage, and answers no more."""
        steps.rekey(tx, self._ctx.run.id, key, _out_of_reach(key))

    def set_aside_last_answer(self, tx: Tx) -> None:
        """Once for each retry of the run, since a tool that failed on a model's answer would fail on it again."""
        run = self._ctx.run
        threads.lock(tx, run.thread_id)
        last = steps.last_under(tx, run.id, self._prefix)
        if last and last.key.startswith(self.prefix_of(MODEL)) and last.trace["retries"] < run.progress.retries:
            self.set_aside(tx, last.key)


def _out_of_reach(key: str) -> str:
    return f"{key}~{secrets.token_hex(4)}"
