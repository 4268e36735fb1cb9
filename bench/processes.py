"""`perdure api` and `perdure worker` as processes that can be stopped, and a client that outlasts that."""

import asyncio
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import aiohttp


class Process:
    def __init__(self, log, environment, *arguments):
        self._log, self._environment, self._arguments = log, environment, arguments
        self._start()

    def _start(self):
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "perdure", *map(str, self._arguments)]
            self._child = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

    async def ready(self):
        while "is ready" not in self.output and "is serving" not in self.output:
            if self._child.poll() is not None:
                raise RuntimeError(self.output)
            await asyncio.sleep(0.1)

    def kill(self):
        self._child.kill()
        self._child.wait()

    @contextmanager
    def frozen(self):
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    async def drain(self):
        self._child.terminate()
        assert await asyncio.to_thread(self._child.wait, 60) == 0, self.output

    @property
    def is_running(self):
        return self._child.poll() is None

    @property
    def pid(self):
        return self._child.pid

    @property
    def output(self):
        return self._log.read_text()

    async def restart(self):
        self._start()
        await self.ready()


async def insist(http, method, path, key=None, form=None, **options):
    """Sends until there is an answer, as a careful client does."""
    while True:
        with suppress(aiohttp.ClientError, TimeoutError):
            headers = {"Idempotency-Key": key} if key else {}
            async with http.request(method, path, headers=headers, data=form and form(), **options) as response:
                if response.ok:
                    return await response.json()
                if response.status != 503:
                    raise RuntimeError(f"{path}: {await response.text()}")
        await asyncio.sleep(0.3)
