import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from perdure.runtime.settings import Settings
from perdure.testing import ScriptedModel, serve
from perdure.testing.background import in_background
from perdure.workers.programs import install
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.support import DESK, fresh, hold_to_openapi

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with in_background(TemporalServer(tmp_path_factory.mktemp("temporal"), Settings().cache_dir).running()) as running:
        yield running[0]


@pytest.fixture(scope="session")
def new_postgres():
    """Makes an empty database on a real server, and gives its URL."""
    # Postgres refuses to run as root, so it lives where another user can reach it.
    programs = asyncio.run(install("postgresql>=16", Path(tempfile.gettempdir()) / f"perdure-postgres-{os.getuid()}"))
    folder, port = tempfile.mkdtemp(), free_port()
    user = "nobody" if os.getuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        subprocess.run([programs / program, "-D", folder, *arguments], user=user, cwd=folder, check=True, stdout=-3)

    def create():
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{fresh()}')}")
        return f"{address}/{name}"

    address = f"postgresql://perdure@127.0.0.1:{port}"
    run("initdb", "-U", "perdure", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust")
    run("pg_ctl", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "-l", f"{folder}/log", "start")
    yield create
    run("pg_ctl", "-m", "immediate", "stop")
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def _model_server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(_model_server):
    _model_server.script()
    _model_server.respond = None
    yield _model_server
    faults, _model_server.faults = _model_server.faults, []
    assert faults == []


@pytest.fixture(scope="session")
def start(temporal, _model_server):
    """Serves an app on the shared Temporal server and, unless told otherwise, the scripted model."""

    @contextmanager
    def start(app, model=_model_server, **options):
        with serve(app, model, temporal_address=temporal.address, temporal_ui_url=temporal.ui_url, **options) as served:
            hold_to_openapi(served)
            yield served

    return start


@pytest.fixture(scope="module")
def desk(start):
    with start(DESK) as served:
        yield served


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def either_desk(request, start):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(DESK, database_url=url) as served:
        yield served
