"""Running a model's Python where it can reach nothing."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class SandboxJob:
    code: str
    # The working folder's files, and those to be read under /skills, by relative path.
    files: dict[str, bytes]
    skills: dict[str, bytes]
    seconds: float
    memory_bytes: int
    disk_bytes: int
    output_bytes: int


@dataclass
class SandboxResult:
    # Up to `output_bytes` of what it printed, and how much there was in all.
    output: bytes = b""
    printed: int = 0
    # Why it failed. Its files are then discarded.
    error: str | None = None
    # The whole working folder afterwards.
    files: dict[str, bytes] = field(default_factory=dict)


class Sandbox(Protocol):
    async def run(self, job: SandboxJob) -> SandboxResult:
        """Raises `ToolError` if the code cannot be isolated."""
