import asyncio
import json
import subprocess
import sys
import threading
from decimal import Decimal

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from perdure.cli.examples import EXAMPLES
from perdure.client import ApiError, AsyncClient, Client, Dropped, asynchronous
from perdure.spec.data import replies
from perdure.testing import Call, Say, until
from perdure.workers.temporal_server import free_port
from tests.support import DESK, ROOT, Dev, fresh, perdure, text_shown


def test_it_imports_none_of_the_server():
    code = "import sys, perdure.client; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "httpx2" in loaded and not loaded & {"temporalio", "fastapi", "sqlalchemy", "pydantic", "numpy", "openai"}


def test_its_types_name_only_fields_that_the_api_describes(desk):
    described = desk.get("/openapi.json")["components"]["schemas"]
    named = vars(asynchronous) | {
        name: getattr(replies, name) for name in ("Citation", "EffectReport", "ErrorInfo", "Reply", "Usage")
    }
    shapes = {name: shape for name, shape in named.items() if hasattr(shape, "__required_keys__")}
    assert len(shapes) > 10
    for name, shape in shapes.items():
        assert shape.__annotations__.keys() <= described[name]["properties"].keys()


def test_it_pages_through_long_lists_and_through_those_that_take_no_limit(desk):
    tenant = fresh()
    made = {desk.post("/v1/keys", tenant=tenant, scopes=["chat"])["id"] for _ in range(101)}
    with Client(desk.stack.url, desk.stack.key) as client:
        assert {key["id"] for key in client.pages(f"/v1/keys?tenant={tenant}")} == made
        assert list(client.pages("/v1/roles?")) == desk.get("/v1/roles")["data"]


def test_it_talks_decides_and_names_errors(desk, model):
    model.script(Call("pay", tag="t", amount=Decimal("500.10")), "Paid.")
    with Client(desk.stack.url, desk.stack.key) as client:
        turn = client.say(name := f"{fresh()} ?#", "Pay", user="u")
        (review,) = client.reviews(run_id=turn["id"])
        assert review["values"]["amount"] == Decimal("500.10")
        client.decide(review["id"], "approve")
        assert (
            next(event for event in client.events(name) if event["type"] == "turn.completed")["reply"]["content"]
            == "Paid."
        )
        assert [message["type"] for message in client.messages(name)] == [
            "input",
            "tool_calls",
            "notice",
            "tool_result",
            "reply",
        ]
        assert (
            client.remember("note_v1", {"text": "tea"}, user=name)["id"] == client.recall("note_v1", user=name)[0]["id"]
        )
        with pytest.raises(ApiError) as refusal:
            client.run("nothing")
        assert (refusal.value.status, refusal.value.details["errors"][0]["field"]) == (422, "flow")
    with pytest.raises(Dropped):
        Client(f"http://127.0.0.1:{free_port()}", "k").say("c", "Hello")


def test_both_clients_have_the_same_methods():
    def public(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert public(Client) == public(AsyncClient) and "say" in public(Client)


async def test_the_async_client_holds_many_conversations_at_once(desk, model, tmp_path):
    model.respond = lambda request: Say("One two three", pause=0.05)
    (tmp_path / "note.txt").write_text("A note.")
    names = [fresh() for _ in range(5)]
    async with AsyncClient(desk.stack.url, desk.stack.key) as client:

        async def streamed(name):
            return text_shown([event async for event in client.stream(name, "Count", user="u")])

        assert await asyncio.gather(*map(streamed, names)) == ["One two three"] * 5
        file = await client.upload(tmp_path / "note.txt", "u")
        turn = await client.say(names[0], [{"type": "file", "file": file["id"]}])
        assert turn["reply"]["content"] == "One two three"
        assert [message["role"] async for message in client.messages(names[0])] == ["user", "assistant"] * 2
        async with AsyncClient(desk.stack.url, (await client.create_token("other"))["token"]) as stranger:
            with pytest.raises(ApiError) as refusal:
                await stranger.get_run(turn["id"])
        assert refusal.value.status == 404
    with pytest.raises(Dropped):
        await AsyncClient(f"http://127.0.0.1:{free_port()}", "k").say("c", "Hello")


async def test_the_blocking_client_works_inside_a_running_loop_and_may_leave_a_stream(desk, model):
    model.script(Say("One two three", pause=0.05))
    with Client(desk.stack.url, desk.stack.key) as client:
        assert next(client.stream(name := fresh(), "Count"))["type"] == "turn.started"
        assert next(event for event in client.events(name) if event["type"] == "turn.completed")["reply"]


def test_a_proxy_is_not_used_for_this_machine(desk, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Client(desk.stack.url, desk.stack.key) as client:
        assert list(client.pages("/v1/roles"))


def test_runs_are_found_by_metadata_and_started_in_batches(desk):
    given, region = {"tag": "t", "items": ["a"]}, f"{fresh()} &:=é"
    with Client(desk.stack.url, desk.stack.key) as client:
        first = client.run("batch", given, metadata={"region": region, "rush": True, "size": 3})
        client.run("batch", given, metadata={"region": region, "rush": False, "size": 3})
        assert len(list(client.runs({"region": region}))) == 2
        assert [run["id"] for run in client.runs({"region": region, "rush": True, "size": 3})] == [first["id"]]
        batch = client.start_batch("batch", ({"input": given}, {"inptu": 1}))
        until(lambda: client.get_batch(batch["id"])["status"] == "finished")
        assert [row["status"] for row in client.batch_rows(batch["id"])] == ["completed", "refused"]


def test_a_stream_goes_on_through_a_restart(tmp_path, model):
    model.script(Say("Half " * 500, pause=0.05), "The whole answer.")
    with (
        Dev(DESK, tmp_path / "data", **model.environment) as dev,
        Client(f"http://127.0.0.1:{dev.port}", "test-key") as client,
    ):
        events, restart = [], threading.Thread(target=lambda: (dev.kill(), dev.start()))
        for event in client.stream("c", "Talk"):
            events.append(event)
            if event["type"] == "delta" and restart.ident is None:
                restart.start()
        restart.join()
    assert text_shown(events) == "The whole answer." and [event["seq"] for event in events] == list(
        range(1, len(events) + 1)
    )


def test_the_published_schemas_take_every_app_and_refuse_a_slip(desk):
    schema = json.loads(perdure("schema").stdout)
    apps = [
        YAML(typ="safe").load(path)
        for folder in (EXAMPLES, ROOT / "tests" / "apps")
        for path in folder.glob("*/app.yaml")
    ]
    validator = jsonschema_rs.validator_for(schema)
    assert len(apps) > 8 and [str(error) for app in apps for error in validator.iter_errors(app)] == []
    assert not validator.is_valid({"name": "a", "roles": {"a": {"tols": []}}})
    message = desk.get("/v1/schemas", of="message")
    assert jsonschema_rs.is_valid(message, {"content": "Hi"}) and not jsonschema_rs.is_valid(message, {"content": 1})
