"""The faults of the chaos run: kills, freezes and a full disk."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psycopg

from bench.processes import Process
from perdure.workers.temporal_server import TemporalServer
from tests.postgres import SmallDisk

WORKERS = ("worker 1", "worker 2")
FULL_SECONDS = 4
# How long a fault waits for the moment at which it would do most harm.
AIM_SECONDS = 8


@dataclass
class Fault:
    kind: str  # "kill", "freeze" or "full disk"
    target: str
    start: float = field(default_factory=time.time)
    end: float = float("inf")
    # The runs that were running at a kill.
    runs: list[str] = field(default_factory=list)


@dataclass
class Chaos:
    parts: dict[str, Process]
    temporal: TemporalServer
    database: str
    disk: SmallDisk | None
    # The payment tool's record of its attempts.
    attempts: Path
    chance: random.Random
    every: float
    longest_freeze: float
    faults: list[Fault] = field(default_factory=list)

    async def round(self) -> None:
        """Each kind of fault once, in a random order."""
        moves = [partial(self._kill, name) for name in (*self.parts, "temporal")]
        moves.append(partial(self._freeze, self.chance.choice(WORKERS)))
        if self.disk:
            moves.append(partial(self._fill, self.disk))
        self.chance.shuffle(moves)
        for move in moves:
            await asyncio.sleep(self.chance.uniform(0.5, 1.5) * self.every)
            await move()
            self.faults[-1].end = time.time()

    async def _kill(self, name: str) -> None:
        self.faults.append(Fault("kill", name))
        if name == "temporal":
            await self.temporal.stop()
        else:
            self.parts[name].kill()
        with psycopg.connect(self.database) as db:
            self.faults[-1].runs = [id for (id,) in db.execute("SELECT id FROM runs WHERE status = 'running'")]
        await (self.temporal.start() if name == "temporal" else self.parts[name].restart())

    async def _freeze(self, name: str) -> None:
        """Just as the worker has begun a payment, if it begins one soon."""
        worker = self.parts[name]
        seconds = self.chance.uniform(0.5, 1) * self.longest_freeze
        before = self._attempts_by(worker)
        deadline = time.time() + AIM_SECONDS
        while self._attempts_by(worker) == before and time.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self.faults.append(Fault("freeze", name))
        with worker.frozen():
            await asyncio.sleep(seconds)

    def _attempts_by(self, worker: Process) -> int:
        return self.attempts.read_text().count(f" {worker.pid} ") if self.attempts.exists() else 0

    async def _fill(self, disk: SmallDisk) -> None:
        """Postgres notices only when a table needs another page, so the time counts from the first refused write."""
        before = disk.refusals
        deadline = time.time() + 3 * AIM_SECONDS
        self.faults.append(Fault("full disk", "postgres"))
        with disk.full():
            while disk.refusals == before and time.time() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(FULL_SECONDS)
