"""The service under test: Temporal, a `perdure dev` process that can be killed, and a scripted model."""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import unquote

from temporalio.client import Client

from perdure.runtime.settings import Settings
from perdure.testing import Call, ScriptedModel, until, user_text
from perdure.testing.background import in_background
from perdure.workers.temporal_server import TemporalServer, free_port

ROOT = Path(__file__).parents[2]
APP = Path(__file__).parent / "app"


class Service:
    def __init__(self, folder, temporal, loop, model, without):
        self.key = secrets.token_hex(16)
        self.prompts = deque()
        self._folder = folder
        self._data = folder / "data"
        self._port = free_port()
        self._program = ["bench.promises.faults", without] if without else ["perdure"]
        self._loop = loop
        self._temporal = self._await(Client.connect(temporal.address))
        self._books = (folder / "books.jsonl").open("a+")
        self._unread = ""
        # Without the developer's own settings, it cannot reach real data or a paid model.
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("PERDURE_", "OPENAI_"))}
        self._environment = kept | model.environment
        self._environment |= {
            "PYTHONPATH": str(ROOT),
            "PERDURE_API_KEY": self.key,
            "PERDURE_CACHE_DIR": str(Settings().cache_dir),
            "PERDURE_TEMPORAL_ADDRESS": temporal.address,
            "PERDURE_TEMPORAL_UI_URL": temporal.ui_url,
            "PROMISES_BOOKS": self._books.name,
        }
        model.respond = self._respond

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _respond(self, request):
        """Calls the tool that the message names, whether or not it was offered, and then names its own prompt."""
        self.prompts.append(request)
        first, last = request["messages"][0], request["messages"][-1]
        if last["role"] != "user":
            return first["content"].partition("\n")[0]
        _, tag, tool = user_text(request).split()[:3]
        return Call(tool.replace("low", "1").replace("mid", "2").replace("top", "4"), tag=tag)

    @property
    def log(self):
        return (self._folder / "service.log").read_text()

    def start(self):
        command = [sys.executable, "-m", *self._program, "dev", APP, "--port", str(self._port), "--data", self._data]
        with (self._folder / "service.log").open("a") as log:
            self._process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        until(self._is_up, 120)

    def _is_up(self):
        assert self._process.poll() is None, self.log
        # A plain connection, as a full client would cost more than the server's answer.
        self._http = HTTPConnection("127.0.0.1", self._port, timeout=60)
        with suppress(ConnectionError):
            return self.request("GET", "/healthz", self.key)[0] == 200

    def kill(self):
        self._http.close()
        self._process.kill()
        self._process.wait()

    def close(self):
        self._books.close()
        self.kill()

    def request(self, method, path, secret, body=None, headers=None):
        """The status and the text of the reply."""
        usual = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
        self._http.request(method, path, body, usual | (headers or {}))
        response = self._http.getresponse()
        return response.status, response.read().decode()

    def _perdure(self, *arguments):
        command = [sys.executable, "-m", "perdure", *arguments, "--data", self._data]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def back_up(self):
        saved = self._folder / f"backup-{secrets.token_hex(4)}"
        self._perdure("backup", saved)
        return saved

    def restore(self, saved):
        """Temporal keeps its own, later state, as it would in production."""
        self.kill()
        self._data = saved.with_name(f"{saved.name}-restored")
        self._perdure("restore", saved)
        self.start()

    def new_entries(self):
        """What the tools have written in their books since the last call."""
        *lines, self._unread = (self._unread + self._books.read()).split("\n")
        return [json.loads(line) for line in lines]

    def history(self, temporal_url):
        """The id of the workflow's current execution, and the bytes in its history."""
        handle = self._temporal.get_workflow_handle(unquote(temporal_url.rpartition("/")[2]))
        described = self._await(handle.describe())
        return described.run_id, described.raw_info.history_size_bytes


@contextmanager
def running(without=None):
    with ExitStack() as parts:
        # No test here cuts the power, so waiting for a disk would prove nothing.
        is_roomy = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2e9
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm" if is_roomy else None)))
        temporal, loop = parts.enter_context(in_background(TemporalServer(folder, Settings().cache_dir).running()))
        model = parts.enter_context(ScriptedModel(remember=False))
        service = Service(folder, temporal, loop, model, without)
        parts.callback(service.close)
        service.start()
        yield service
