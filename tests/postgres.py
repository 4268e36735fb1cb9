"""A real Postgres server, from conda-forge."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from perdure.workers.programs import install
from perdure.workers.temporal_server import free_port
from tests.support import fresh


@contextmanager
def postgres_server():
    """Gives a function that makes an empty database and returns its URL."""
    # Postgres refuses to run as root, so it lives where another user can reach it.
    programs = asyncio.run(install("postgresql>=16", Path(tempfile.gettempdir()) / f"perdure-postgres-{os.getuid()}"))
    folder, port = tempfile.mkdtemp(), free_port()
    user = "nobody" if os.getuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        subprocess.run(
            [programs / program, "-D", folder, *arguments], user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL
        )

    def create():
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{fresh()}')}")
        return f"{address}/{name}"

    address = f"postgresql://perdure@127.0.0.1:{port}"
    run("initdb", "-U", "perdure", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust")
    run("pg_ctl", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "-l", f"{folder}/log", "start")
    try:
        yield create
    finally:
        run("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(folder)
