"""Reading a user's file in a process of its own, so that one which unfolds without end stops nothing else.

A file's own account of its size cannot be trusted, and a native library that runs out of memory aborts its process.
"""

import os
import pickle
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import psutil

from perdure.spec.errors import Fault

T = TypeVar("T")

MAX_MEMORY_BYTES = 1_500_000_000
MAX_RESULT_BYTES = 250_000_000
_OUT_OF_MEMORY = 3


class ReaderFailed(Fault):
    """The function raised an error of its own, whose last line is the message."""


@contextmanager
def memory_limit(extra_bytes: int) -> Iterator[None]:
    """Meanwhile, the whole process can take only this much more. Only Linux has such a limit."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux":
        limit = psutil.Process().memory_info().data + extra_bytes
        if before[0] == resource.RLIM_INFINITY or limit < before[0]:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def run_isolated(function: Callable[..., T], *arguments: object, seconds: int, advice: str) -> T:
    """Calls a top-level function, and passes on its `Fault`. `advice` says what to do with a file past the limits."""
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(seconds)],
            input=pickle.dumps((function, arguments)),
            capture_output=True,
            timeout=seconds,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"},
            # In a session of its own, Ctrl-C does not reach it and so cannot pass for a crash.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Fault("too_large", f"Reading the file took over {seconds} s. {advice}") from None
    if ended.returncode == _OUT_OF_MEMORY or ended.returncode < 0:
        limit = f"{MAX_MEMORY_BYTES / 1e9:g} GB"
        raise Fault("too_large", f"The file needs over {limit} of memory, or it crashed the reader. {advice}")
    if ended.returncode:
        cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise ReaderFailed("unreadable_document", re.sub(r"^[\w.]+: ", "", cause))
    fault, value = pickle.loads(ended.stdout)
    if fault:
        raise Fault(**fault)
    return cast(T, value)


def _answer() -> bytes:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        with memory_limit(MAX_MEMORY_BYTES):
            answer = pickle.dumps((None, function(*arguments)))
        if len(answer) > MAX_RESULT_BYTES:
            raise Fault("too_large", f"The file holds over {MAX_RESULT_BYTES // 1_000_000} MB once read. Split it.")
    except Fault as fault:
        return pickle.dumps((fault.as_dict(), None))
    return answer


def _serve(seconds: int) -> None:
    # It ends by itself even if its parent was killed.
    signal.alarm(seconds + 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # Whatever a library prints must stay out of the results.
        try:
            results.write(_answer())
        except MemoryError:
            os._exit(_OUT_OF_MEMORY)
    # A native reader's threads sometimes crash while the interpreter shuts down, which would pass for a bad file.
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
