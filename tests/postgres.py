"""A real Postgres server, from conda-forge."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from perdure.workers.programs import install
from perdure.workers.temporal_server import free_port
from tests.support import fresh


class Postgres:
    def __init__(self):
        # Postgres refuses to run as root, so it lives where another user can reach it.
        home = Path(tempfile.gettempdir()) / f"perdure-postgres-{os.getuid()}"
        self._programs = asyncio.run(install("postgresql>=16", home))
        self._folder, self._port = tempfile.mkdtemp(), free_port()
        self._user = "nobody" if os.getuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def __call__(self):
        """Makes an empty database, and returns its URL."""
        address = f"postgresql://perdure@127.0.0.1:{self._port}"
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{fresh()}')}")
        return f"{address}/{name}"

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -N 300"
        self._run("pg_ctl", "-o", options, "-l", f"{self._folder}/log", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def __enter__(self):
        self._run("initdb", "-U", "perdure", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust")
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self._folder)
