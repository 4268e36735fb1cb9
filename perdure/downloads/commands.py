"""Running a program that downloads, to its end."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_ERROR = re.compile(r"[\w.]*(Error|Exception): |ERROR: ")
_MAX_LINE = 1 << 16


class CommandFailed(Exception):
    """Its message is the line of the output that best names the cause."""


async def run(command: Sequence[str | Path], variables: Mapping[str, str], on_line: Callable[[str], None]) -> None:
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env={**os.environ, **variables},
    )
    assert process.stdout
    output = bytearray()
    try:
        # Not by lines, since a progress bar writes no newline until it is full.
        while written := await process.stdout.read(_MAX_LINE):
            output += written
            for line in _lines(written):
                on_line(line)
        status = await process.wait()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if status < 0:
        raise CommandFailed(f"its process was killed by signal {-status}, perhaps for lack of memory")
    if status:
        lines = _lines(output) or [f"its process ended with status {status}"]
        raise CommandFailed(next(filter(_ERROR.match, reversed(lines)), lines[-1]).rstrip("."))


def _lines(output: bytes | bytearray) -> list[str]:
    return [line.strip() for line in output.decode(errors="replace").splitlines() if line.strip()]
