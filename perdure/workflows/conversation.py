"""The workflow of a conversation: take the next message from the store, run its turn, and close when idle."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue

from perdure.spec.data.steps import (
    CLOSE_RUN,
    GIVE_WAY,
    OPEN_RUN,
    READ_ANSWER,
    Closed,
    CloseRequest,
    Opened,
    OpenRequest,
    RunState,
    ThreadState,
)
from perdure.workflows import interpreter
from perdure.workflows.driver import Driver, history_is_long, start


@workflow.defn(name="Conversation")
class Conversation:
    """Signals carry only ids. The store says what they mean, so one that is repeated or late does no harm."""

    lingers = True

    @workflow.init
    def __init__(self, state: ThreadState) -> None:
        self._state = state
        self._driver = Driver(state)
        self._unread = True
        self._used = False
        self._idle_timer: asyncio.TimerHandle | None = None

    @workflow.run
    async def run(self, state: ThreadState) -> None:
        while state.run or await self._message_waiting():
            state.run = state.run or await self._open()
            if state.run and state.plan:
                reason = await self._driver.drive(state.plan, state.run)
                if reason == "over":
                    await self._close(state.run)
                elif reason == "gives way":
                    self._set_aside(state.run)
            if history_is_long(state) and (state.run or self.lingers):
                self._driver.catch_up()
                workflow.continue_as_new(state)

    async def _open(self) -> RunState | None:
        """The next message's turn or, with none in line, one that was set aside and can go on."""
        state = self._state
        self._unread = False
        ready = self._driver.ready()
        request = OpenRequest(state.thread, state.plan.id if state.plan else "", workflow.info().first_execution_run_id)
        request.aside = [run.id for run in state.aside]
        request.ready = ready.id if ready else ""
        opened = await start(OPEN_RUN, request, Opened)
        if opened.unread:
            opened = await start(READ_ANSWER, request, Opened, local=False, on="models")
        state.plan = opened.plan or state.plan
        if ready and opened.run in (ready.id, ""):  # With no run, the conversation has been deleted.
            state.aside.remove(ready)
            return ready if opened.run else None
        return RunState(opened.run, opened.fired, stopping=opened.stopped) if opened.run else None

    def _set_aside(self, run: RunState) -> None:
        interpreter.give_way(run)
        self._state.aside.append(run)
        self._state.run = None
        self._unread = True

    async def _close(self, run: RunState) -> None:
        closed = run.closed or await start(CLOSE_RUN, CloseRequest(run.id, run.failed_node), Closed)
        if closed.first:
            interpreter.unwind(run, closed.first)
            return
        self._state.run = None
        self._used = True
        self._unread = self._unread or closed.more

    async def _message_waiting(self) -> bool:
        """False after a whole idle period with no turn. One timer serves many turns, which keeps it out of each."""
        if self._state.aside:
            await self._driver.watch_aside(lambda: self._unread)
            return True
        while not self._unread:
            if self._idle_timer is None:
                if not self._used or not self.lingers:
                    return False
                self._used = False
                self._idle_timer = asyncio.get_running_loop().call_later(self._state.idle_seconds, self._period_over)
            await workflow.wait_condition(lambda: self._unread or self._idle_timer is None)
        return True

    def _period_over(self) -> None:
        self._idle_timer = None

    @workflow.signal
    def message(self, run_id: str) -> None:
        self._unread = True

    @workflow.signal(dynamic=True)
    def wake(self, reason: str, arguments: Sequence[RawValue]) -> None:
        """Named for why it was sent, such as "decision" or "event". Its argument is the waiting step's key."""
        self._driver.signal(workflow.payload_converter().from_payload(arguments[0].payload, str))

    @workflow.signal
    def cancel(self, run_id: str) -> None:
        self._driver.cancel(run_id)

    @workflow.signal(name=GIVE_WAY)
    def give_way(self, run_id: str) -> None:
        self._driver.give_way(run_id)


@workflow.defn(name="Flow")
class Flow(Conversation):
    """A flow started on its own: the same loop, which ends with its one run."""

    lingers = False

    @workflow.run
    async def run(self, state: ThreadState) -> None:
        await super().run(state)
