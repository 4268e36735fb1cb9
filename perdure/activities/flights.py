"""Work that outlives the activity that started it.

A step begins as a local activity, which costs no round trip to Temporal. If it is still going after a moment, the
workflow starts a regular activity, with heartbeats, which takes over the same task instead of beginning again.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from temporalio import activity

from perdure.spec.steps import StepResult

T = TypeVar("T")

LOCAL_SECONDS = 1.0
# If no activity takes the task over in this time, another worker has the step.
ORPHAN_SECONDS = 5.0


async def with_heartbeats(task: "asyncio.Future[T]") -> T:
    """Leaves the task running if the activity is cancelled."""
    while not (await asyncio.wait([task], timeout=1))[0]:
        activity.heartbeat()
    return task.result()


@dataclass
class _Flight:
    task: "asyncio.Task[StepResult]"
    watchers: int = 0
    expiry: asyncio.TimerHandle | None = None


class Flights:
    def __init__(self) -> None:
        self._flights: dict[str, _Flight] = {}

    async def join(self, key: str, work: Callable[[], Coroutine[Any, Any, StepResult]], may_drop: bool) -> StepResult:
        flight = self._flights.get(key)
        if flight is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(work()))
            flight.task.add_done_callback(lambda _: self._flights.pop(key))
        if flight.expiry:
            flight.expiry.cancel()
        flight.watchers += 1
        try:
            if not activity.info().is_local:
                return await with_heartbeats(flight.task)
            done, _ = await asyncio.wait([flight.task], timeout=LOCAL_SECONDS)
            return flight.task.result() if done else StepResult("still running", slow=True)
        finally:
            flight.watchers -= 1
            if may_drop and not flight.watchers and not flight.task.done():
                flight.expiry = asyncio.get_running_loop().call_later(ORPHAN_SECONDS, flight.task.cancel)

    async def close(self) -> None:
        tasks = [flight.task for flight in self._flights.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
