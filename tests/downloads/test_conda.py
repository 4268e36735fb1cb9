"""Installing from a conda channel, which here is a small one on loopback."""

import asyncio
import hashlib
import io
import json
import logging
import random
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure.downloads import commands, conda, progress
from perdure.spec.errors import Unavailable
from perdure.workers.programs import install
from perdure.workers.temporal_server import free_port

ARCHIVE = "greet-1-0.tar.bz2"
INDEX = {"name": "greet", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
INSTALL = """
import asyncio, pathlib, sys
from perdure.downloads import conda
from perdure.workers.programs import install
conda.CHANNEL = sys.argv[1]
asyncio.run(install("greet", pathlib.Path(sys.argv[2])))
"""


def package():
    """Its program prints the folder that it was installed for."""
    files = {
        "bin/greet": f"#!/bin/sh\necho {PLACEHOLDER}\n".encode(),
        "share/bulk": random.Random(0).randbytes(2 << 20),
    }
    paths = [{"_path": name, "path_type": "hardlink"} for name in files]
    paths[0] |= {"prefix_placeholder": PLACEHOLDER, "file_mode": "text"}
    files["info/index.json"] = json.dumps(INDEX).encode()
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2", compresslevel=1) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


class Channel(BaseHTTPRequestHandler):
    """Sends half of the package, and the rest once `gate` is open."""

    def do_GET(self):
        data = self.server.package
        if self.path.endswith("/repodata.json"):
            record = INDEX | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            data = json.dumps({"packages": {ARCHIVE: record} if "noarch" in self.path else {}}).encode()
        elif not self.path.endswith(ARCHIVE):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2])
        if self.path.endswith(ARCHIVE):
            self.server.downloads += 1
            self.server.halfway.set()
            self.server.gate.wait()
        self.wfile.write(data[len(data) // 2 :])

    def do_HEAD(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Channel) as server:
        server.package = package()
        server.downloads = 0
        server.halfway = threading.Event()
        server.gate = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        yield server
        server.gate.set()
        server.shutdown()


def installing(prefix):
    return subprocess.Popen([sys.executable, "-c", INSTALL, conda.CHANNEL, prefix])


def assert_whole(prefix):
    assert subprocess.check_output([prefix / "bin/greet"], text=True).strip() == str(prefix)
    assert (prefix / "share/bulk").stat().st_size == 2 << 20
    assert not list(prefix.parent.glob("*.draft*"))


def test_processes_that_start_together_download_once(channel, tmp_path):
    processes = [installing(tmp_path / "greet") for _ in range(3)]
    assert channel.halfway.wait(60)
    channel.gate.set()
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert channel.downloads == 1
    assert_whole(tmp_path / "greet")


def test_a_process_that_is_killed_midway_leaves_nothing_that_passes_for_whole(channel, tmp_path):
    with installing(tmp_path / "greet") as killed:
        assert channel.halfway.wait(60)
        killed.kill()
    assert not (tmp_path / "greet").exists()
    channel.gate.set()
    asyncio.run(install("greet", tmp_path / "greet"))
    assert_whole(tmp_path / "greet")


async def test_an_unfinished_folder_is_replaced_and_the_download_shows_progress(channel, tmp_path, caplog, monkeypatch):
    (tmp_path / "greet/bin").mkdir(parents=True)
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    channel.gate.set()
    with caplog.at_level(logging.INFO, "perdure"):
        await install("greet", (tmp_path / "greet").relative_to(tmp_path))
    assert {"Installing greet: 1 of 2 MB", "Installing greet: 2 of 2 MB"} <= set(caplog.messages)
    assert_whole(tmp_path / "greet")


async def test_offline_what_is_installed_is_used_and_the_rest_is_refused_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{free_port()}/channel")
    with pytest.raises(Unavailable, match=r"Could not install greet: .*127\.0\.0\.1.* Check the network") as refused:
        await install("greet", tmp_path / "greet")
    assert refused.value.code == "download_failed" and not (tmp_path / "greet").exists()
    (tmp_path / "old").mkdir()
    (tmp_path / "old/.installed").touch()
    assert await install("greet", tmp_path / "old") == tmp_path / "old/bin"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise OSError('No such model.\\nSee ImportError in the docs.')", "^OSError: No such model$"),
        ("import os; print('10%', flush=True); os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("raise SystemExit(3)", "ended with status 3"),
    ],
)
async def test_a_command_that_fails_is_reported_by_its_cause(script, cause):
    with pytest.raises(commands.CommandFailed, match=cause):
        await commands.run([sys.executable, "-c", script], {}, print)
