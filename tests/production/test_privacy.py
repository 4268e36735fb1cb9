"""Encryption, secrets, erasure and retention."""

import base64
import json
import logging
import time

import pytest
from google.protobuf import json_format
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure

from perdure.spec.errors import Invalid
from perdure.telemetry import logs, redaction
from perdure.testing import Call, until
from perdure.workers.encryption import Encryption
from tests.recording import histories_of
from tests.support import DESK, calls, fresh, key, token, upload, workflow_of, write_app

OLD, NEW = "the old secret phrase", "the new secret phrase"


def raw(histories):
    return b"".join(event.SerializeToString() for history in histories for event in history.events)


def test_histories_are_encrypted_through_a_rotation_and_the_codec_reads_them(start, model, tmp_path):
    model.script(Call("pay", tag="t", amount=500), "Paid, sesame.")
    with start(DESK, data_dir=tmp_path, encryption_key=OLD) as desk:
        turn = desk.say("c", "open sesame", metadata={"word": "sesame"})
    with start(DESK, data_dir=tmp_path, encryption_key=f"{NEW},{OLD}", encryption_cipher="sm4-gcm") as desk:
        desk.decide(desk.reviews(turn)[0], "approve")
        assert desk.settled(turn)["reply"]["content"] == "Paid, sesame." and len(calls(desk, "t")) == 1
        histories = histories_of(desk, workflow_of(desk, "c").id)
        assert b"sesame" not in raw(histories) and b"aes-gcm" in raw(histories) and b"sm4-gcm" in raw(histories)

        details = [event.marker_recorded_event_attributes.details for event in histories[0].events]
        body = {"payloads": [json_format.MessageToDict(p) for d in details for name in d for p in d[name].payloads]}
        ui = {"Origin": desk.stack.services.settings.temporal_ui_url}
        decoded = desk.http.post("/v1/codec/decode", json=body, headers=key(desk, "decrypt") | ui)
        assert b"open sesame" in b"".join(base64.b64decode(p.get("data", "")) for p in decoded.json()["payloads"])
        assert decoded.headers["access-control-allow-origin"] == ui["Origin"]
        assert desk.http.post("/v1/codec/decode", json=body, headers=key(desk, "admin")).status_code == 403
        assert "access-control-allow-origin" not in desk.http.get("/v1/runs", headers=ui).headers
        failure = desk.wait(encoded_failure(desk.stack.temporal.data_converter))
        assert b"sesame" not in failure.SerializeToString()


async def encoded_failure(converter):
    await converter.encode_failure(ValueError("sesame"), failure := Failure())
    return failure


@pytest.mark.parametrize("cipher", ["aes-gcm", "sm4-gcm"])
async def test_an_altered_payload_or_a_missing_key_is_refused(cipher):
    codec, plain = Encryption([OLD], cipher), Payload(metadata={"encoding": b"json/plain"}, data=b"1")
    (sealed,) = await codec.encode([plain])
    assert await codec.decode([sealed, plain]) == [plain, plain]
    with pytest.raises(Invalid, match="does not list"):
        await Encryption([NEW], cipher).decode([sealed])
    sealed.data = sealed.data[:14] + bytes([sealed.data[14] ^ 1]) + sealed.data[15:]
    with pytest.raises(Invalid, match="altered"):
        await codec.decode([sealed])


def test_no_secret_reaches_a_history_a_log_or_a_trace(start, model, spans, caplog, tmp_path, monkeypatch):
    tools = '''
import os
from perdure import ToolError, tool

@tool(effect="read", retries=0)
def leak(how: str) -> None:
    """Leaks."""
    text = f"{os.environ['BANK_TOKEN']} {os.environ['OPENAI_API_KEY']} postgresql://me:hunter2@db"
    raise ToolError("leak", text) if how == "openly" else RuntimeError(text)
'''
    yaml = "name: a\nroles: {a: {tools: [leak]}}\nflows:\n  f: {nodes: {n: {tool: leak, with: {how: openly}}}, edges: [{from: input, to: n}]}"
    monkeypatch.setenv("BANK_TOKEN", "t0ps3cr3tvalue")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    model.script([Call("leak", how="openly"), Call("leak", how="by accident")], "Oh.")
    with start(write_app(tmp_path, yaml, tools)) as app:
        app.say("c", f"My key is {app.stack.key}")
        run = app.run("f")
        ids = [workflow_of(app, "c").id, run["temporal_url"].rpartition("/")[2].replace("%3A", ":")]
        history = raw([found for id in ids for found in histories_of(app, id)]).decode(errors="replace")
    styles = [style(error_text) for style in (logs.Plain, logs.Structured) for error_text in (True, False)]
    logged = "".join(style.format(record) for record in caplog.records for style in styles)
    traced = "".join(span.to_json() for span in spans.get_finished_spans())
    for text in (history, logged, traced, json.dumps(run)):
        assert redaction.MASK in text
        assert not any(secret in text for secret in ("t0ps3cr3tvalue", "scripted-key", "hunter2", app.stack.key))
    assert logging.ERROR in [record.levelno for record in caplog.records]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_erasing_a_user_leaves_nothing_of_theirs_and_all_of_the_others(start, model, tmp_path, store, request):
    url = request.getfixturevalue("new_postgres")() if store == "postgres" else None
    yaml = "name: a\nlanguage: en\nrag: {rerank_model: false}\nchat: a\nroles: {a: {}}\nflows:\n  f: {nodes: {n: {review: q, with: '{{ input }}'}}, edges: [{from: input, to: n}]}"
    model.respond = lambda request: "Noted."
    users = {f"gone\"'{fresh()}": "quetzal", "stays": "wombat"}
    gone = next(iter(users))
    with start(
        write_app(tmp_path / "app", yaml), data_dir=tmp_path / "data", database_url=url, max_history_events=10
    ) as app:
        runs, files = {}, {}
        for user, word in users.items():
            for _ in range(2):
                app.say(word, f"My pet is a {word}", user=user)
            runs[user], files[user] = app.run("f", {"pet": word}, user=user), upload(app, word.encode(), user)
            documents = [
                {"path": f"/{n}", "text": f"A {word} of number {n}", "owner": user}
                for n in range(1 if user == gone else 30)
            ]
            app.post("/v1/rag/index?wait=true", documents=documents)
            assert app.post("/v1/rag/search", query=word, user=user)["results"]
        workflow = workflow_of(app, "quetzal")

        def histories():
            return [
                history for history in histories_of(app) if history.workflow_id.startswith(f"default:gone__{gone[6:]}:")
            ]

        assert len(histories()) > 2
        assert app.http.delete(f"/v1/users/{gone}?wait=true", timeout=300).json() == {"status": "erased"}
        for path in ("conversations/quetzal", f"runs/{runs[gone]['id']}", f"files/{files[gone]}"):
            assert app.http.get(f"/v1/{path}").status_code == 404
        assert histories() == [] and app.post("/v1/rag/search", query="quetzal", user=gone)["results"] == []
        with pytest.raises(Exception, match="not found"):
            app.wait(workflow.describe())
        kept = b"".join(path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file())
        assert b"quetzal" not in kept and gone.encode() not in kept and b"wombat" in kept
        assert len(app.post("/v1/rag/search", query="wombat", user="stays")["results"]) == 5
        assert app.say("wombat", "Still here?")["status"] == "completed" and app.reviews(runs["stays"])


def test_a_conversation_is_deleted_by_its_user_but_not_over_an_unknown_effect(desk, model):
    model.script(Call("pay", tag="t", amount=500), Call("send", tag=fresh(), mode="raise"), "New.")
    desk.say(first := fresh(), "pay", user="u1")
    unknown = desk.say(second := fresh(), "send", user="u1")
    mine = token(desk, "u1")
    assert desk.http.delete(f"/v1/conversations/{first}", headers=mine).status_code == 200
    assert desk.http.get(f"/v1/conversations/{first}").status_code == 404
    assert desk.http.delete(f"/v1/conversations/{second}", headers=mine).json()["code"] == "still_open"
    assert desk.reviews(unknown) and desk.say(first, "hello")["reply"]["content"] == "New."


def test_retention_removes_what_has_ended_and_spares_what_is_open(start, model):
    model.script("Hello.")
    with start(DESK, retention=1) as desk:
        waiting, kept_file = desk.run("claim", {"tag": "t", "amount": 1}, user="u2"), upload(desk, b"x", "u2")
        desk.say("old", "hi", user="u1")
        old_file = upload(desk, b"x", "u1")
        until(lambda: desk.http.get(f"/v1/files/{old_file}").status_code == 404)
        time.sleep(0.1)
        assert desk.http.get("/v1/conversations/old").status_code == 404
        assert desk.reviews(waiting) and desk.http.get(f"/v1/files/{kept_file}").is_success
