import gzip
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, make_url
from temporalio.workflow import NondeterminismError

from perdure.spec.errors import Fault
from perdure.store.database import FORMAT, migrate
from perdure.store.tables import metadata
from perdure.workflows import driver
from tests.recording import RECORDED, load_histories, replay
from tests.support import DESK, transcript

FORMATS = [f"{number:04}" for number in range(1, int(FORMAT) + 1)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_migrations_build_exactly_the_declared_tables(kind, tmp_path, request):
    address = f"sqlite:///{tmp_path}/db" if kind == "sqlite" else request.getfixturevalue("new_postgres")()
    migrate(url := make_url(address.replace("postgresql:", "postgresql+psycopg:")))
    engine = create_engine(url)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_every_row_of_users_data_has_a_tenant_and_an_owner():
    unowned = {name for name, table in metadata.tables.items() if not {"tenant", "owner"} <= set(table.c.keys())}
    assert unowned == {"facts", "versions", "libraries", "sessions", "audit", "purges"}


def test_a_newer_database_is_refused(tmp_path):
    migrate(url := make_url(f"sqlite:///{tmp_path}/db"))
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Fault, match="newer Perdure"):
        migrate(url)


@pytest.mark.parametrize("format", FORMATS)
def test_a_database_of_each_format_opens_whole(format, start, model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "perdure.db")) as database:
        database.executescript(gzip.decompress((RECORDED / f"{format}.sql.gz").read_bytes()).decode())
    model.script("Welcome back.")
    with start(DESK, data_dir=tmp_path) as desk:
        said = [message["content"] for message in transcript(desk, "kept") if message["type"] in ("input", "reply")]
        assert said == ["hi", "Hello.", "pay twice", "Paid in part.", "pay more", "pay that instead"]
        assert {"supervisors", "operators", "managers"} <= {
            r["queue"] for r in desk.get("/v1/reviews", status="open")["data"]
        }
        (run,) = desk.get("/v1/runs", flow="diamond")["data"]
        assert len(desk.get(f"/v1/runs/{run['id']}")["steps"]) == 7
        assert desk.say("kept", "back again", if_busy="interrupt")["reply"]["content"] == "Welcome back."
    assert "Paid in part." in str(model.requests)


@pytest.mark.parametrize("format", FORMATS)
def test_recorded_histories_replay(format):
    histories = load_histories(RECORDED / f"{format}.histories.json.gz")
    assert len(histories) > 5
    replay(histories)


def test_replay_would_notice_a_change(monkeypatch):
    monkeypatch.setattr(driver.Driver, "_report_wait", lambda self, run: None)
    with pytest.raises(NondeterminismError):
        replay(load_histories(RECORDED / f"{FORMAT}.histories.json.gz"))
