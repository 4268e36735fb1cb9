"""Carries out the interpreter's decisions as Temporal activities and timers."""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from typing_extensions import TypeForm

from perdure.spec.data.steps import REPORT_WAIT, Active, Plan, RunState, StepResult, ThreadState, WaitReport, queue_of
from perdure.workflows import interpreter

T = TypeVar("T")

# A step reports its own failures as results. What Temporal retries is a crash or an outage, for as long as it lasts.
RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=5))
HEARTBEAT = timedelta(seconds=3)


def start(name: str, argument: object, returns: TypeForm[T], local: bool = True, on: str = "") -> "asyncio.Task[T]":
    """`on` names the kind of worker that a regular activity needs."""
    options: dict[str, Any] = {"result_type": returns, "retry_policy": RETRY}
    if local:
        return workflow.start_local_activity(name, argument, start_to_close_timeout=timedelta(seconds=30), **options)
    # A step keeps its own time limits. The heartbeat is what notices a dead worker.
    options |= {"start_to_close_timeout": timedelta(days=1), "heartbeat_timeout": HEARTBEAT, "summary": name}
    return workflow.start_activity(
        name, argument, task_queue=queue_of(workflow.info().task_queue, on or "workflows"), **options
    )


def history_is_long(state: ThreadState) -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > state.max_events


class Driver:
    """Handles one happening at a time, in order of arrival, and issues every command from that one loop.

    On replay, happenings can arrive in different batches. Handled this way, they give the same commands.
    """

    def __init__(self, state: ThreadState) -> None:
        self._state = state
        self._happenings: deque[Callable[[Plan, RunState], list[Active]]] = deque()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._in_flight = 0

    def signal(self, name: str) -> None:
        self._happenings.append(lambda plan, run: interpreter.wake(run, name))

    def cancel(self, run_id: str) -> None:
        def stop(plan: Plan, run: RunState) -> list[Active]:
            if run.id == run_id:
                interpreter.stop(run)
            return []

        self._happenings.append(stop)

    async def drive(self, plan: Plan, run: RunState) -> bool:
        """True once the run has no steps left. False if the workflow should first continue as new."""
        interpreter.begin(plan, run)
        due = [active for active in run.active.values() if active.wait is None]
        while True:
            self._set_timers(run)
            quiet = not self._in_flight and not self._happenings
            if quiet and not run.active:
                return True
            if quiet and history_is_long(self._state) and not any(active.slow for active in due):
                return False
            for active in due:
                self._launch(active)
            if not self._in_flight and not run.reported and run.active:
                self._report_wait(run)
            await workflow.wait_condition(lambda: bool(self._happenings))
            due = self._happenings.popleft()(plan, run)

    def _launch(self, active: Active) -> None:
        step = active.step
        task = start(step.label, step, StepResult, not (active.slow or step.effectful), active.elsewhere)
        self._follow(task, lambda plan, run: interpreter.apply(plan, run, step.key, task.result()))

    def _report_wait(self, run: RunState) -> None:
        run.reported = True
        report = WaitReport(run.id, [active.wait.signal for active in run.active.values() if active.wait])
        self._follow(start(REPORT_WAIT, report, StepResult), lambda plan, run: [])

    def _follow(self, task: "asyncio.Task[StepResult]", then: Callable[[Plan, RunState], list[Active]]) -> None:
        def landed(plan: Plan, run: RunState) -> list[Active]:
            self._in_flight -= 1
            return then(plan, run)

        self._in_flight += 1
        task.add_done_callback(lambda _: self._happenings.append(landed))

    def _set_timers(self, run: RunState) -> None:
        """Keeps one timer for each wait that has a deadline."""
        waits = [active.wait for active in run.active.values() if active.wait]
        deadlines = {wait.signal: wait.until for wait in waits if wait.until}
        for name in [name for name in self._timers if name not in deadlines]:
            self._timers.pop(name).cancel()
        for name, until in deadlines.items():
            if name not in self._timers:
                delay = max(until - workflow.time(), 0.05)
                self._timers[name] = asyncio.get_running_loop().call_later(delay, self.signal, name)
