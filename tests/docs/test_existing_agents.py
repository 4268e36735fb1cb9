"""The examples of docs/existing-agents.md, as they are written there."""

import json
import re
import sys
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure.runtime.shared_modules import loaded_in_program
from perdure.testing import Call, until
from tests.support import ROOT, Dev, send_only, write_app

PAGE = (ROOT / "docs" / "existing-agents.md").read_text()
RECIPES = (ROOT / "docs" / "recipes.md").read_text()
FILES = dict(re.findall(r"^```python\n# (.*?)\n(.*?)^```$", PAGE + RECIPES, re.DOTALL | re.MULTILINE))
(APP,) = re.findall(r"^```yaml\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)
SHOP = """
import pathlib, time

FOLDER = pathlib.Path({folder!r})

def order(user, order_id):
    (FOLDER / f"looked up {{order_id}}").touch()
    while order_id == "SLOW" and not (FOLDER / "open").exists():
        time.sleep(0.02)
    return {{"status": "shipped"}}

def refund(user, order_id, amount):
    with (FOLDER / "refunds").open("a") as file:
        print(user, order_id, amount, file=file)
    return "R1"
"""
LANGGRAPH = FILES["tools.py, with LangGraph"]
PYDANTIC_AI = FILES["tools.py, with Pydantic AI"]
AGENTS = {
    "LangGraph": LANGGRAPH,
    "LangGraph, streaming": LANGGRAPH.replace('api_key="unused",', 'api_key="unused", streaming=True,'),
    "LangGraph, streaming Responses": LANGGRAPH.replace(
        'api_key="unused",', 'api_key="unused", streaming=True, use_responses_api=True,'
    ),
    "Pydantic AI": PYDANTIC_AI,
    "Pydantic AI, Responses": PYDANTIC_AI.replace("OpenAIChatModel", "OpenAIResponsesModel"),
}


def app_with(tools, folder):
    modules = {"orders.py": FILES["orders.py"], "shop.py": SHOP.format(folder=str(folder))}
    return write_app(folder / "app", APP, tools, **modules)


def refunds(folder):
    return (folder / "refunds").read_text().splitlines() if (folder / "refunds").exists() else []


def test_a_langgraph_agent_killed_after_its_second_model_call_buys_no_call_twice(tmp_path, model):
    model.script(Call("refund_order", order_id="A1", amount=20), Call("get_order", order_id="SLOW"), "Refunded.")
    with Dev(app_with(LANGGRAPH, tmp_path), tmp_path / "data", **model.environment) as dev:
        turn = send_only(dev, "c1", "Refund A1.", user="u1")
        until((tmp_path / "looked up SLOW").exists, 120)
        dev.kill()
        assert len(model.requests) == 2

        (tmp_path / "open").touch()
        turn = dev.start().settled(turn, 120)
        assert turn["reply"]["content"] == "Refunded."
        assert [len(request["messages"]) for request in model.requests] == [2, 4, 6]
        assert refunds(tmp_path) == ["u1 A1 20"]
        bought = [step["usage"] for step in dev.get(f"/v1/runs/{turn['id']}/timeline")["steps"] if step["usage"]]
        assert len(bought) == 3 and turn["usage"]["input_tokens"] == sum(usage["input_tokens"] for usage in bought)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_waits_for_an_approval_and_goes_on_from_its_records(start, model, tmp_path, agent):
    lookups = [Call("get_order", order_id="A1"), Call("get_order", order_id="A2")]
    model.script(lookups, Call("refund_order", order_id="A1", amount=Decimal("120.10")), "Refunded.")
    with start(app_with(AGENTS[agent], tmp_path)) as app:
        turn = app.say("c1", "Refund A1.", user="u1")
        assert turn["status"] == "waiting" and refunds(tmp_path) == []
        (review,) = app.reviews(turn)
        assert (review["queue"], review["tool"]) == ("supervisors", "refund_order")
        (tmp_path / "looked up A1").unlink()

        app.decide(review, "approve")
        assert app.settled(turn)["reply"]["content"] == "Refunded."
    assert len(model.requests) == 3 and model.requests[-1]["messages"][-1]["content"] == "R1"
    assert refunds(tmp_path) == ["u1 A1 120.1"] and not (tmp_path / "looked up A1").exists()


@pytest.mark.parametrize("agent", ["LangGraph", "Pydantic AI"])
def test_an_agent_is_told_of_a_rejection(start, model, tmp_path, agent):
    model.script(Call("refund_order", order_id="A1", amount=500), "I may not.")
    with start(app_with(AGENTS[agent], tmp_path)) as app:
        turn = app.say("c1", "Refund A1.", user="u1")
        app.decide(app.reviews(turn)[0], "reject")
        assert app.settled(turn)["reply"]["content"] == "I may not."
    assert "rejected" in model.requests[-1]["messages"][-1]["content"] and refunds(tmp_path) == []


@pytest.mark.parametrize("agent", ["LangGraph", "Pydantic AI"])
async def test_the_unit_test(tmp_path, monkeypatch, agent):
    with loaded_in_program(app_with(AGENTS[agent], tmp_path)) as loaded:
        module = type(sys)("tools")
        module.refund_agent = loaded.toolbox.tools["refund_agent"]
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "tools", module)
            exec(FILES["test_agent.py"], tests := {})
        await tests["test_the_agent_looks_up_the_order"]()


def test_tools_of_several_modules_share_one_connection(start, model, tmp_path, monkeypatch):
    ports = []

    class Shop(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.append(self.client_address[1])
            body = json.dumps({"count": 7, "price": "2.50"}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    package = {name: text for name, text in FILES.items() if name.startswith("tools/")}
    folder = write_app(tmp_path, "name: shop\nroles: {clerk: {tools: [count_stock, get_price]}}", **package)
    model.script(Call("count_stock", item="pen"), Call("get_price", item="pen"), "Seven, at 2.50.")
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SHOP_URL", f"http://127.0.0.1:{server.server_port}")
        with start(folder) as app:
            assert app.say("c1", "Pens?")["status"] == "completed"
        server.shutdown()
    results = [json.loads(m["content"])["data"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    assert results == [7, "2.50"] and len(ports) == 2 and len(set(ports)) == 1
