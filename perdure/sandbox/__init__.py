"""Running a model's Python where it can reach nothing."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class SandboxJob:
    """A script for a `Sandbox` to run, with its files and limits."""

    code: str
    """The Python source."""
    files: dict[str, bytes]
    """The files of the working folder, by relative path."""
    skills: dict[str, bytes]
    """The files that the script can read under /skills, by relative path."""
    seconds: float
    """How long it may run."""
    memory_bytes: int
    """How much memory it may use."""
    disk_bytes: int
    """How large the working folder may grow."""
    output_bytes: int
    """How much of what it prints to keep."""


@dataclass
class SandboxResult:
    """What came of a `SandboxJob`."""

    output: bytes = b""
    """What the script printed, up to the job's `output_bytes`."""
    printed: int = 0
    """How many bytes it printed in all."""
    error: str | None = None
    """Why it failed, if it did. Its files are then discarded."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The whole working folder afterwards, by relative path."""


class Sandbox(Protocol):
    """Runs the code of the tool `run_python` in isolation. A plugin can supply one."""

    async def run(self, job: SandboxJob) -> SandboxResult:
        """Runs the job to its end. Raises `ToolError` if the code cannot be isolated."""
