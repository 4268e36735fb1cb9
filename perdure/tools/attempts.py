"""Running a tool to a structured result, with the retries that its effect allows."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from perdure.limits.retries import retrying
from perdure.spec.data.results import FailureStatus, ToolResult, error_code, failure, success
from perdure.spec.errors import Invalid
from perdure.spec.values import encode
from perdure.telemetry.redaction import redact
from perdure.tools.context import CallFailed, Denied, ToolError, Unsure
from perdure.tools.define import Tool
from perdure.tools.openai_clients import fault_behind

log = logging.getLogger(__name__)

MAX_RESULT_BYTES = 32_000_000
# How long a call waits for a loop that another call is blocking.
BUSY_SECONDS = 60


@dataclass
class Limits:
    timeout: float
    retries: int
    # If false, the tool runs again only when it says that it changed nothing, and is never cut short.
    repeatable: bool


@dataclass
class Attempt:
    result: ToolResult
    # False if the tool may or may not have changed something.
    certain: bool = True
    retryable: bool = False
    # An attempt that outlasted its time, and is still going.
    running: "asyncio.Task[Any] | None" = None

    @property
    def succeeded(self) -> bool:
        return self.result["status"] == "success"

    @property
    def never_began(self) -> bool:
        return error_code(self.result) == "worker_busy"

    @property
    def refused(self) -> bool:
        """The tool itself turned the call down, and would do so again."""
        return self.certain and not self.retryable and not self.succeeded


def read_ending(tool: Tool, task: "asyncio.Future[Any]") -> Attempt:
    name = tool.spec.name
    try:
        value = task.result()
    except CallFailed as error:
        return Attempt(failure(error.code, error.message), certain=False)
    except ToolError as error:
        status: FailureStatus = "denied" if isinstance(error, Denied) else "error"
        return Attempt(failure(str(error.code), redact(str(error.message)), status), retryable=error.retryable)
    except Unsure as error:
        log.warning("Tool %s failed: %s", name, error.message, exc_info=error.__cause__)
        return Attempt(failure(error.code, error.message), certain=False, retryable=True)
    except (Exception, asyncio.CancelledError) as error:
        if fault := fault_behind(error):  # A model call has made its own retries by the time it gives up.
            return Attempt(failure(fault.code, redact(fault.message)), certain=False)
        # An exception's text may hold secrets, so it goes to the log and not to the model or the customer.
        log.error("Tool %s raised an exception", name, exc_info=error)
        message = f"Tool {name} raised {type(error).__name__}; the worker's log has the details."
        return Attempt(failure("tool_failed", message), certain=False, retryable=True)
    try:
        data = tool.accept(value)
        if len(encode(data)) > MAX_RESULT_BYTES:
            raise ValueError(f"it is over {MAX_RESULT_BYTES // 1_000_000} MB")
    except (Invalid, TypeError, ValueError, RecursionError) as error:
        return Attempt(
            failure("invalid_result", f"Tool {name} returned a bad result: {redact(str(error))}"), certain=False
        )
    return Attempt(success(data))


async def run(
    tool: Tool,
    start: Callable[[], "asyncio.Task[Any]"],
    limits: Limits,
    before_repeat: Callable[[], Awaitable[None]] | None = None,
) -> Attempt:
    """`start` begins one attempt."""
    is_first = True

    async def attempt() -> Attempt:
        nonlocal is_first
        if before_repeat and not is_first:
            await before_repeat()
        is_first = False
        task = start()
        try:
            await asyncio.wait([task], timeout=limits.timeout)
        finally:
            finished = task.done()
            if limits.repeatable:
                task.cancel()
        if task.cancelled() and task.cancelling():  # It is to wait for a person, or its run is stopping.
            return Attempt(failure("cancelled", f"Tool {tool.spec.name} was stopped.", "cancelled"), certain=False)
        if finished:
            return read_ending(tool, task)
        late = failure("timeout", f"Tool {tool.spec.name} did not answer within {limits.timeout:g} s.")
        return Attempt(late, certain=False, retryable=True, running=task)

    async def attempt_that_begins() -> Attempt:
        patience_ends = time.monotonic() + BUSY_SECONDS
        last = await attempt()
        while last.never_began and time.monotonic() < patience_ends:
            last = await attempt()
        return last

    def is_safe_to_repeat(last: Attempt) -> bool:
        return last.retryable and not last.never_began and (last.certain or limits.repeatable)

    return await retrying(attempt_that_begins, limits.retries, on_result=is_safe_to_repeat)
