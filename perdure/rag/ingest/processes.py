"""Processes of low priority that parse, cut and embed documents.

There, bulk work takes neither the GIL nor a core from live turns, and a file that crashes its parser fails alone.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from perdure.spec.errors import Fault
from perdure.telemetry.exceptions import frames

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PROCESSES = min(CORES, 4)
THREADS = CORES // PROCESSES
IDLE_SECONDS = 60
TASK_SECONDS = 1800


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(8) + data


class Processes:
    """Each starts when it is first needed, and ends when it is idle or its parent dies."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(PROCESSES)
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    async def run(self, function: Callable[..., T], *arguments: object, seconds: float = TASK_SECONDS) -> T:
        async with self._slots:
            # The first death may have had nothing to do with this task.
            for _ in range(2):
                with suppress(asyncio.IncompleteReadError, ConnectionError):
                    return cast(T, await self._call((function, arguments), seconds))
        raise Fault("unreadable_document", "Reading the file crashed the reader, or used up the memory.")

    async def _call(self, task: object, seconds: float) -> Any:
        process = await self._take()
        assert process.stdin and process.stdout
        try:
            async with asyncio.timeout(seconds):
                process.stdin.write(_framed(task))
                size = int.from_bytes(await process.stdout.readexactly(8))
                fault, value = pickle.loads(await process.stdout.readexactly(size))
        except BaseException as error:
            self._end(process)
            if isinstance(error, TimeoutError):
                raise Fault("too_large", f"Reading the file took over {seconds:g} s. Split it.") from None
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end, process)
        if fault:
            raise Fault(**fault)
        return value

    async def _take(self) -> asyncio.subprocess.Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        pipe = asyncio.subprocess.PIPE
        variables = os.environ | {"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
        # In a session of its own, Ctrl-C does not reach it and so cannot pass for a crash.
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, env=variables, start_new_session=True
        )

    def _end(self, process: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        with suppress(ProcessLookupError):
            process.kill()

    async def close(self) -> None:
        for process in list(self._idle):
            self._end(process)
            await process.wait()


def _serve() -> None:
    os.nice(15)
    tasks = sys.stdin.buffer
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the results.
    while size := int.from_bytes(tasks.read(8)):
        function, arguments = pickle.loads(tasks.read(size))
        try:
            answer = None, function(*arguments)
        except Fault as fault:
            answer = fault.as_dict(), None  # type: ignore[assignment]
        except Exception as error:
            print(frames(error), file=sys.stderr)
            answer = {"code": "internal_error", "message": f"{type(error).__name__}; the log has the details."}, None  # type: ignore[assignment]
        results.write(_framed(answer))
        results.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
    os._exit(0)
