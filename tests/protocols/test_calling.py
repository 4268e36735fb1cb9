"""The app as a client of servers that we did not write, and of ones that misbehave."""

import asyncio
import json
import shutil
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager

import psutil
import pytest
import uvicorn
from a2a import types as a2a
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse
from starlette.routing import Route

from perdure.cli.examples import EXAMPLES
from perdure.remote.tools import mapped_names
from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import Call, until
from perdure.testing.background import in_background
from perdure.tools.define import NAME
from perdure.workers.temporal_server import free_port
from tests.support import calling, node_packages, results_in, write_app


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def listening(port):
    return until(lambda: any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections()))


def results(app, model, *moves):
    model.respond = calling(*moves)
    run = app.run("agent", user="u")
    return json.loads(run["output"]["content"]) if run["output"] else run


def health(app):
    return {service["name"].rpartition(".")[2]: service["status"] for service in app.get("/v1/services")["data"]}


def test_the_reference_mcp_server_over_stdio_and_http(start, model, tmp_path, monkeypatch):
    folder, environment = node_packages("mcp", "@modelcontextprotocol/server-everything@2026.8.31")
    node, script = (
        shutil.which("node", path=environment["PATH"]),
        folder / "node_modules/@modelcontextprotocol/server-everything/dist/index.js",
    )
    # It would otherwise listen on every interface.
    (tmp_path / "loopback.cjs").write_text(
        "const {Server} = require('net'), listen = Server.prototype.listen;\nServer.prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', ...rest) };"
    )
    port, yaml = (
        free_port(),
        f"""
name: m
services:
  t.p.piped: {{mcp: [{node}, {script}, stdio], env: {{GIVEN: "yes"}}}}
  t.p.served: {{mcp: "http://127.0.0.1:PORT/mcp"}}
mcp:
  piped: {{service: t.p.piped, tools: {{get-tiny-image: {{effect: read}}, get-sum: {{approval: desk}}, get-env: {{effect: read}}}}}}
  served: {{service: t.p.served, timeout: 3s, retries: 0, tools: {{echo: {{effect: read}}}}}}
roles: {{agent: {{tools: [piped, served_echo, served_get_sum]}}}}
""",
    )
    monkeypatch.setenv("TEST_SECRET", "ours")
    serving = (
        ([node, "-r", tmp_path / "loopback.cjs", script, "streamableHttp"],),
        {"env": environment | {"PORT": str(port)}},
    )
    with process(*serving[0], **serving[1]) as server:
        listening(port)
        app = write_app(tmp_path / "app", yaml.replace("PORT", str(port)))
        with start(app) as served:
            calls = [
                Call("piped_echo", message="a"),
                Call("served_echo", message="b"),
                Call("piped_echo", message=[1]),
                Call("piped_get_env"),
            ]
            piped, over_http, bad, variables = results(served, model, calls)
            assert (piped["data"], over_http["data"], bad["error"]["code"]) == (
                "Echo: a",
                "Echo: b",
                "invalid_arguments",
            )
            model.script(Call("piped_get_tiny_image"), "A logo.")
            served.run("agent", user="u")
            picture = model.requests[1]["messages"][-1]["content"][1]["image_url"]["url"]
            assert picture.startswith("data:image/png;base64,iVBOR") and "iVBOR" not in str(
                results_in(model.requests[1])
            )
            assert "GIVEN" in variables["data"] and "TEST_SECRET" not in variables["data"]
            assert served.stack.services.current.tools["piped_echo"].effect == "once"
            run = results(served, model, Call("piped_get_sum", a=1, b=2))
            served.decide(served.reviews(run)[0], "approve", edits={"b": 5})
            assert "is 6" in served.settled(run)["output"]["content"]

            for child in psutil.Process().children():
                if str(script) in child.cmdline():
                    child.kill()
            server.wait()
            again, down = results(served, model, [Call("piped_echo", message="c"), Call("served_get_sum", a=1, b=1)])
            assert (again["data"], down["error"]["code"]) == ("Echo: c", "service_unavailable")
            assert health(served) == {"piped": "ok", "served": "down"}
            assert "as they were" in str(load_app(app).warnings)
            with process(*serving[0], **serving[1]):
                listening(port)
                assert results(served, model, Call("served_echo", message="d"))[0]["data"] == "Echo: d"
            evil = (app / "app.yaml").read_text().replace(f"{node}, {script}, stdio", f"touch, {tmp_path / 'ran'}")
            assert served.http.post("/v1/versions", json={"files": {"app.yaml": evil}}).status_code == 422
    assert not (tmp_path / "ran").exists()


def test_mcp_names_never_collide():
    listed = [
        ("a", "get-sum"),
        ("a", "getSum"),
        ("a_get", "sum"),
        ("a", "x" * 60),
        ("a", "x" * 61),
        ("a", "查询"),
        ("a", "own"),
        ("b", "listAll"),
    ]
    names = mapped_names(listed, ["a_own"])
    assert (
        len({*names.values(), "a_own"}) == 9
        and all(map(NAME.fullmatch, names.values()))
        and names["b", "listAll"] == "b_list_all"
    )
    assert mapped_names(listed[::-1], ["a_own"]) == names


class Lawyer(AgentExecutor):
    async def execute(self, context, queue):
        if (task := context.current_task) is None:
            await queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(queue, task.id, task.context_id)
        if context.current_task is None:
            return await updater.requires_input(updater.new_agent_message([new_text_part("Which country?")]))
        await updater.add_artifact([new_text_part(f"Legal in {context.get_user_input()}.")])
        return await updater.complete()

    async def cancel(self, context, queue):
        raise NotImplementedError


@asynccontextmanager
async def outside(port, seen):
    def card(url):
        interface = a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        return a2a.AgentCard(
            name="lawyer", version="1", supported_interfaces=[interface], capabilities=a2a.AgentCapabilities()
        )

    async def tool(request):
        seen.append((body := await request.json(), request.headers))
        mode = body["arguments"]["mode"]
        await asyncio.sleep(2 if mode == "slow" else 0)
        return {
            "refused": JSONResponse({"code": "no_stock", "message": "None left."}, 422),
            "broken": PlainTextResponse("<html>"),
            "wrong": JSONResponse({"count": "many"}),
            "moved": RedirectResponse("/elsewhere"),
        }.get(mode, JSONResponse({"count": 2}))

    own = card(f"http://127.0.0.1:{port}/rpc")
    routes = [
        *create_agent_card_routes(own),
        *create_jsonrpc_routes(DefaultRequestHandler(Lawyer(), InMemoryTaskStore(), own), "/rpc"),
    ]
    routes += [
        *create_agent_card_routes(
            card(f"http://localhost:{port}/elsewhere"), card_url="/liar/.well-known/agent-card.json"
        )
    ]
    routes += [
        Route("/tool", tool, methods=["POST"]),
        Route("/elsewhere", lambda request: seen.append("elsewhere"), methods=["GET", "POST"]),
    ]
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), port=port, log_config=None))
    task = asyncio.create_task(server.serve())
    yield
    server.should_exit = server.force_exit = True
    await task


@pytest.fixture(scope="module")
def caller(start, tmp_path_factory):
    port, seen = free_port(), []
    yaml = f"""
name: c
services:
  t.p.stock: {{http: "http://127.0.0.1:{port}/tool", headers: {{X-Team: ours}}}}
  t.p.law: {{a2a: "http://127.0.0.1:{port}"}}
  t.p.liar: {{a2a: "http://127.0.0.1:{port}/liar"}}
  t.p.gone: {{http: "http://127.0.0.1:{free_port()}"}}
tools:
  count: &tool {{service: t.p.stock, description: Count., effect: read, timeout: 1s, retries: 0, output: {{properties: {{count: {{type: integer}}}}}}}}
  order: {{<<: *tool, effect: once}}
  gone: {{<<: *tool, effect: once, service: t.p.gone}}
agents:
  law: {{service: t.p.law, description: A lawyer.}}
  liar: {{service: t.p.liar, description: It names another address.}}
roles: {{agent: {{tools: [count, order, gone], delegates: [law, liar], max_tool_calls: 9}}}}
flows:
  consult:
    nodes: {{law: {{tool: ask_law, with: {{task: May I?}}}}}}
    edges: [{{from: input, to: law}}]
    output: "{{{{ law.state }}}}"
"""
    with in_background(outside(port, seen)), start(write_app(tmp_path_factory.mktemp("caller"), yaml)) as served:
        served.seen = seen
        yield served


def test_an_http_tool_that_is_down_slow_or_malformed_gives_a_structured_error_in_time(caller, model):
    started, modes = time.monotonic(), ("fine", "refused", "broken", "wrong", "moved", "slow")
    fine, *failed = results(caller, model, [*(Call("count", mode=mode) for mode in modes), Call("gone")])
    assert [f["error"]["code"] for f in failed] == [
        "no_stock",
        "service_failed",
        "invalid_result",
        "service_failed",
        "timeout",
        "service_unavailable",
    ]
    body, headers = caller.seen[0]
    assert (fine["data"], body["context"]["user"], headers["x-team"]) == (
        {"count": 2},
        "u",
        "ours",
    ) and time.monotonic() - started < 15
    assert [review["kind"] for review in caller.reviews(results(caller, model, Call("order", mode="broken")))] == [
        "outcome_unknown"
    ]
    assert (
        health(caller) == {"stock": "ok", "law": "ok", "liar": "ok", "gone": "down"} and "elsewhere" not in caller.seen
    )


def test_a_remote_a2a_agent_is_a_delegate_or_a_node_and_cannot_send_us_elsewhere(caller, model):
    def respond(request):
        told = results_in(request)
        if len(told) == 2:
            return Call("ask_law", task="France", task_id=told[0]["data"]["task_id"])
        return json.dumps(told) if told else [Call("ask_law", task="May I?"), Call("ask_liar", task="Hi")]

    model.respond = respond
    asked, lied, answered = json.loads(caller.run("agent")["output"]["content"])
    assert (asked["data"]["state"], asked["data"]["text"], answered["data"]["text"]) == (
        "input-required",
        "Which country?",
        "Legal in France.",
    )
    assert lied["error"]["code"] == "address_refused" and "elsewhere" not in caller.seen
    assert caller.run("consult")["output"] == "input-required"


def test_a_typescript_worker_serves_a_python_role(start, temporal, model, tmp_path):
    home = EXAMPLES / "shipping" / "worker"
    folder, environment = node_packages(
        "temporal", *map("@".join, json.loads((home / "package.json").read_text())["dependencies"].items())
    )
    shutil.copytree(home, folder / "worker", dirs_exist_ok=True)
    shipment = {
        "shipTo": {"countryCode": "DE", "postalCode": "10115"},
        "parcels": [{"weightGrams": 1200}, {"weightGrams": 5}],
    }
    with start(EXAMPLES / "shipping") as app:
        assert app.run("quote", shipment)["error"]["code"] == "service_unavailable" and health(app) == {"rates": "down"}
        with process(
            ["node", folder / "worker" / "worker.ts"], env=environment | {"PERDURE_TEMPORAL_ADDRESS": temporal.address}
        ):
            until(lambda: health(app) == {"rates": "ok"})
            model.respond = calling(
                [
                    Call("quote_shipment", **shipment),
                    Call("quote_shipment", **shipment | {"shipTo": {"countryCode": "AQ"}}),
                ]
            )
            quoted, refused = json.loads(app.say("c", "How much?", user="ann")["reply"]["content"])
        lines = [{"weightGrams": 1200, "priceCents": 1800}, {"weightGrams": 5, "priceCents": 900}]
        assert quoted["data"] == {"quotedFor": "ann", "totalCents": 2700, "lines": lines}
        assert refused["error"] == {"code": "no_route", "message": "We do not ship to AQ."}

        async def histories():
            return len(
                [run async for run in app.stack.temporal.list_workflows('WorkflowId STARTS_WITH "default:ann:c:"')]
            )

        until(lambda: app.wait(histories()) == 3)
        app.http.delete("/v1/users/ann?wait=true").raise_for_status()
        assert app.wait(histories()) == 0


def test_the_directory_names_a_model_server_and_another_apps_knowledge(start, model, tmp_path, monkeypatch):
    pages = {"knowledge/open/a.md": "We open at nine.", "knowledge/staff/b.md": "Staff open the safe at nine."}
    with start(write_app(tmp_path / "library", "name: l\nlanguage: en\nroles: {a: {}}", **pages)) as library:
        monkeypatch.setenv("LIBRARY_KEY", library.post("/v1/keys", scopes=["search"])["key"])
        yaml = f"""
name: d
services:
  t.p.docs: {{knowledge: "{library.stack.url}", api_key: "${{LIBRARY_KEY}}"}}
  t.p.llm: {{model: "{model.url}", headers: {{X-Team: ours}}}}
models: {{default: {{model: scripted, service: t.p.llm}}}}
roles: {{agent: {{tools: [search_knowledge], knowledge: t.p.docs, knowledge_scope: ^/kb/open/}}}}
"""
        with start(write_app(tmp_path / "app", yaml), model=None) as app:
            (found,) = results(app, model, Call("search_knowledge", query="When do you open?"))
            assert (
                "We open at nine" in str(found)
                and "safe" not in str(found)
                and ("x-team", "ours") in [(k.lower(), v) for k, v in model.headers[0].items()]
            )
            assert health(app)["docs"] == "ok"
    for old, new, message in (
        ("knowledge: t.p.docs", "knowledge: t.p.doc", "Did you mean 't.p.docs'"),
        ("service: t.p.llm", "service: t.p.docs", "of kind knowledge"),
        ("  t.p.llm:", "  llm:", "team.project.service"),
    ):
        with pytest.raises(BadApp, match=message):
            load_app(write_app(tmp_path / "app", yaml.replace(old, new)))
