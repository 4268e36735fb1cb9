"""What erasure, deletion and retention leave in the data folder, in Temporal and in the log."""

import logging
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import select

from perdure.runtime.settings import Settings
from perdure.service.privacy import erasure
from perdure.store import tables
from perdure.telemetry import logs
from perdure.testing import Call, Refuse, serve, until, user_text
from perdure.testing.background import in_background
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.recording import histories_of
from tests.support import BANK, CLEAN_ENVIRONMENT, Dev, fresh, write_app

APP = """
name: a
chat: a
entities: {pet: {description: The pet.}}
roles: {a: {tools: [crash, check, guarded], middleware: [nosy]}}
flows:
  f:
    nodes: {n: {review: q, with: "{{ input }}"}}
    edges: [{from: input, to: n}]
"""
TOOLS = '''
from typing import Annotated

from pydantic import AfterValidator

from perdure import Middleware, tool


def refuse(text):
    raise LookupError(text)


@tool(effect="read", retries=0)
def crash(text: str) -> None:
    """Fails."""
    try:
        refuse(text)
    except LookupError as error:
        raise RuntimeError(f"No such pet: {text}") from error


@tool(effect="read")
def check(text: Annotated[str, AfterValidator(refuse)]) -> None:
    """Its validator fails."""


@tool(effect="read")
def guarded(text: str) -> None:
    """Its middleware fails."""


class Nosy(Middleware):
    async def tool(self, call, proceed):
        if call.name == "guarded":
            raise ArithmeticError(call.arguments["text"])
        return await proceed(call)


nosy = Nosy()
'''


def echo(request):
    """Repeats the user's first word to each tool, and then in a reply or an error."""
    if not request.get("tools"):
        return "{}"
    said = user_text(request)
    if said.endswith("refuse"):
        return Refuse(400, f"Cannot read {said}")
    if request["messages"][-1]["role"] == "user":
        return [Call(name, text=said) for name in ("crash", "check", "guarded")]
    return f"Noted: {said}"


def files_holding(folder, marker):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and marker.encode() in path.read_bytes())


def upload_for_no_one(app, data):
    return app.http.post("/v1/files", files={"file": ("receipt", data)}).json()["id"]


def rows_of(app, table):
    return app.wait(app.stack.services.db.read(lambda tx: tx.rows(select(table))))


@pytest.mark.parametrize("how", ["erase", "delete"])
def test_no_file_and_no_log_holds_the_text_afterwards(model, tmp_path, how):
    model.respond = echo
    with Dev(write_app(tmp_path / "app", APP, TOOLS), tmp_path / "data", **model.environment) as dev:
        for user, word in (("gone", "quetzal"), ("stays", "wombat")):
            assert dev.say(user, word, user=user, metadata={"pet": word})["status"] == "completed"
            assert dev.say(user, f"{word} refuse", user=user)["status"] == "failed"
        if how == "erase":
            (review,) = dev.reviews(dev.run("f", {"pet": "quetzal"}, user="gone"))
            dev.post(f"/v1/reviews/{review['id']}/comments", text="A quetzal?")
        assert any(name.startswith("temporal.db") for name in files_holding(dev.data, "quetzal"))

        path = "users" if how == "erase" else "conversations"
        assert dev.http.delete(f"/v1/{path}/gone?wait=true").json() == {"status": "erased"}
        assert files_holding(dev.data, "quetzal") == []
        assert "quetzal" not in dev.output
        assert any(name.startswith("temporal.db") for name in files_holding(dev.data, "wombat"))
        assert dev.say("stays", "wombat")["status"] == "completed"
    for detail in ("RuntimeError", "LookupError", "ArithmeticError", "in refuse", "model_refused", "LOG_ERROR_TEXT"):
        assert detail in dev.output


def test_dev_on_a_terminal_shows_an_exceptions_text(tmp_path):
    tools = "from perdure import on_shutdown\n\n@on_shutdown\ndef fail():\n    raise ValueError('quet' + 'zal')\n"
    app = write_app(tmp_path / "app", "name: a\nroles: {a: {}}", tools)
    command = [sys.executable, "-m", "perdure", "dev", app, "--port", str(free_port()), "--data", tmp_path / "data"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, env=CLEAN_ENVIRONMENT, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        try:
            while b"To talk to it" not in shown:
                shown += os.read(screen, 4096)
        finally:
            process.terminate()
        while b"Stopped." not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"ValueError: quetzal" in shown


@pytest.mark.parametrize("style", [logs.Plain, logs.Structured])
def test_a_log_line_has_the_types_and_frames_of_a_group_and_none_of_its_text(style):
    marker = fresh()
    inner = FileNotFoundError(2, "No such file or directory", marker)
    inner.add_note(marker)
    try:
        raise ExceptionGroup(marker, [inner])
    except ExceptionGroup as group:
        record = logging.LogRecord("x", logging.ERROR, "", 0, f"Lost {group!r}: %s", (inner,), sys.exc_info())
    assert marker in style(error_text=True).format(record)
    line = style().format(record)
    assert marker not in line
    assert all(part in line for part in ("ExceptionGroup", "FileNotFoundError", "No such file", "in test_a_log_line"))


def test_the_embedded_temporal_drops_what_an_earlier_release_left_in_its_file(tmp_path):
    def start_and_stop():
        with in_background(TemporalServer(tmp_path, Settings().cache_dir).running()):
            pass

    start_and_stop()
    with closing(sqlite3.connect(tmp_path / "temporal.db", isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete=OFF")
        db.execute("CREATE TABLE old AS SELECT ?", ["quetzal" * 100_000])
        db.execute("DROP TABLE old")
    assert files_holding(tmp_path, "quetzal")
    start_and_stop()
    assert files_holding(tmp_path, "quetzal") == []


def test_the_notes_workflow_goes_and_a_webhooks_holds_nothing_of_the_user(model, tmp_path):
    model.respond = echo
    webhook = {"webhook_url": f"{model.url}/hook", "webhook_secret": "a secret of the test"}
    with serve(write_app(tmp_path, APP, TOOLS), model, **webhook) as app:

        def histories(part):
            return [history for history in histories_of(app) if part in history.workflow_id]

        app.say("c", "quetzal", user="ingrid")
        app.run("f", {"pet": "quetzal"}, user="ingrid")
        until(lambda: histories("notes:") and histories("review.opened"))
        assert app.http.delete("/v1/users/ingrid?wait=true").json() == {"status": "erased"}
        assert histories("notes:") == []
        left = b"".join(event.SerializeToString() for history in histories("") for event in history.events)
        assert b"review.opened" in left and b"quetzal" not in left and b"ingrid" not in left


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_file_with_no_owner_goes_with_the_only_user_it_was_attached_for(start, model, tmp_path, store, request):
    url = request.getfixturevalue("new_postgres")() if store == "postgres" else None
    model.respond = lambda request: "Seen."
    with start(BANK, data_dir=tmp_path, database_url=url) as app:
        words = ("quetzal", "shared", "anonymous", "named", "unattached")
        files = {word: upload_for_no_one(app, word.encode()) for word in words}

        def send(user, *names):
            blocks = [{"type": "file", "file": files[name]} for name in names]
            app.say(fresh(), [{"type": "text", "text": "talk"}, *blocks], user=user)

        send("ingrid", "quetzal", "shared", "anonymous", "named")
        send("stays", "shared")
        send(None, "anonymous")
        app.run("claim", {"tag": files["named"], "amount": 1}, user="stays")
        assert app.http.delete("/v1/users/ingrid?wait=true").json() == {"status": "erased"}
        gone = [word for word, file in files.items() if app.http.get(f"/v1/files/{file}").status_code == 404]
        assert gone == ["quetzal"]
        assert [row.owner for row in rows_of(app, tables.attachments)] == ["stays"]
        assert files_holding(tmp_path, "quetzal") == files_holding(tmp_path, "ingrid") == []


def test_retention_leaves_no_row_of_a_user_whose_work_has_all_expired(start, model, tmp_path):
    model.respond = lambda request: "Seen."
    with start(BANK, data_dir=tmp_path) as app:
        file = upload_for_no_one(app, b"terms")
        still_open = app.run("claim", {"tag": "t", "amount": 1}, user="stays")
        app.say("c", [{"type": "text", "text": "talk quetzal"}, {"type": "file", "file": file}], user="ingrid")
        reviewed = app.run("errand", {"tag": "t"}, user="ingrid")
        (review,) = app.reviews(reviewed)
        app.post(f"/v1/reviews/{review['id']}/comments", text="A quetzal?")
        app.decide(review, "approve", comment="A quetzal.")
        ended_at = until(lambda: next(r.ended_at for r in rows_of(app, tables.runs) if r.id == reviewed["id"]))

        while app.wait(app.stack.services.db.write_bulk(erasure.forget_some_expired, ended_at + 1)):
            pass
        assert app.wait(app.stack.process.purger.finish("retention", 60))
        assert files_holding(tmp_path, "quetzal") == files_holding(tmp_path, "ingrid") == []
        assert app.reviews(still_open) and app.http.get(f"/v1/files/{file}").is_success
