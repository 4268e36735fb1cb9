"""One API and two workers as processes, on Postgres and a Temporal server with its default settings."""

import asyncio
from contextlib import ExitStack, contextmanager

from bench.processes import Process
from perdure.runtime.settings import Settings
from perdure.testing.background import in_background
from perdure.testing.harness import Api
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.support import CLEAN_ENVIRONMENT

KEY = "cluster-key"


class UntunedTemporal(TemporalServer):
    """With no eager dispatch, an activity goes to whichever worker polls first."""

    async def _plan(self):
        command = await super()._plan()
        return command[: command.index("--dynamic-config-value")]


class Cluster(Api):
    def __init__(self, url, data, workers):
        super().__init__(url, KEY)
        self.data, self.workers = data, workers

    def worker_with(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)


@contextmanager
def cluster(app, folder, database, model):
    with ExitStack() as stack:
        temporal, _ = stack.enter_context(
            in_background(UntunedTemporal(folder / "temporal", Settings().cache_dir).running())
        )
        settings = {"TEMPORAL_ADDRESS": temporal.address, "DATABASE_URL": database, "API_KEY": KEY, "DATA_DIR": folder}
        environment = CLEAN_ENVIRONMENT | model.environment | {f"PERDURE_{k}": str(v) for k, v in settings.items()}
        port = free_port()
        commands = {"api": ("api", app, "--port", port), "worker 1": ("worker", app), "worker 2": ("worker", app)}
        parts = [Process(folder / f"{name}.log", environment, *command) for name, command in commands.items()]
        for part in parts:
            stack.callback(part.kill)
        for part in parts:
            asyncio.run(part.ready())
        yield Cluster(f"http://127.0.0.1:{port}", folder, parts[1:])
