import asyncio
from contextlib import ExitStack

import pytest

from perdure.limits.caps import Cap
from perdure.service.work.admission import STALE_SECONDS
from perdure.testing import Refuse, Say, until
from tests.support import fresh, key, write_app

APP = """
name: busy
chat: main
limits: LIMITS
models: {default: {retries: 0, max_concurrent: 2}}
roles: {agent: {}}
flows:
  main:
    nodes: {answer: {role: agent}, sorry: {reply: "{{ answer.error.message }}"}}
    edges: [{from: input, to: answer}, {from: answer, to: sorry, outcome: error}]
  quick: {nodes: {say: {reply: We are busy.}}, edges: [{from: input, to: say}]}
  narrow: {nodes: {count: {tool: count, max_concurrent: 1}}, edges: [{from: input, to: count}], output: "{{ count }}"}
  stuck: {nodes: {call: {tool: hang}}, edges: [{from: input, to: call}]}
"""
TOOLS = '''
import asyncio
from perdure import tool

running = []

@tool(effect="read")
async def count() -> int:
    """How many of these run at once."""
    running.append(1)
    await asyncio.sleep(0.1)
    return len(running) * running.pop()

@tool(timeout=0.05)
async def hang() -> None:
    """Never answers."""
    await asyncio.sleep(100)
'''


@pytest.fixture
def serving(start, tmp_path):
    with ExitStack() as stack:
        yield lambda limits="{}", **options: stack.enter_context(
            start(write_app(tmp_path, APP.replace("LIMITS", limits), TOOLS), **options)
        )


def send(app, name=None, wait=True, headers=None, **fields):
    return app.http.post(
        f"/v1/conversations/{name or fresh()}/messages?wait={wait}", json={"content": "hi", **fields}, headers=headers
    )


def test_rates_and_budgets_are_shared_between_replicas(serving, model, new_postgres):
    model.respond = lambda request: "Hello."
    limits, url = (
        "{tenant: {requests: 5/520w}, user: {requests: 2/520w}, tenants: {poor: {tokens: 1/520w}}}",
        new_postgres(),
    )
    one, two = (serving(limits, database_url=url, api_key="shared") for _ in range(2))
    again = {"Idempotency-Key": "k"}
    assert [send(app, "c", user="u1", headers=h).status_code for app, h in ((one, again), (two, None))] == [200, 200]
    refused = send(one, "c")
    assert (refused.status_code, refused.json()["code"]) == (429, "rate_limited") and int(
        refused.headers["retry-after"]
    ) > 0
    assert send(two, "c", user="u1", headers=again).status_code == 200 and one.get("/v1/conversations/c")["turns"] == 2
    assert [send(app).status_code for app in (one, two, one, two)] == [200, 200, 200, 429]
    poor = key(one, "chat", tenant="poor")
    assert send(one, headers=poor).status_code == 200 and send(two, headers=poor).json()["code"] == "budget_spent"


def test_the_backlog_is_bounded_shared_fairly_and_eased_by_a_lighter_flow(serving, model):
    app = serving("{backlog: 10, busy: {chat: quick, above: 7}}")
    model.respond = lambda request: Say("Slow.", pause=100)
    others = [key(app, "chat", tenant=f"t{n}") for n in range(3)]
    flood = [send(app, f"c{n}", wait=False) for n in range(10)]
    assert [reply.status_code for reply in flood] == [202] * 8 + [429] * 2 and flood[-1].headers["retry-after"] == "1"
    assert send(app, headers=others[0]).json()["reply"]["content"] == "We are busy."
    assert len(until(lambda: len(model.requests) >= 2 and model.requests)) == 2
    app.stack.services.current.app.limits.busy = None
    until(lambda: [send(app, wait=False, headers=other).status_code for other in others][-1] == 503)
    model.respond = lambda request: "Quick."
    for n in range(8):
        app.post(f"/v1/conversations/c{n}/cancel")
    until(lambda: send(app, wait=False).status_code == 202)


def test_a_burst_is_not_refused_for_one_that_is_long_over(serving):
    app = serving("{backlog: 10}")

    async def burst():
        return len(await asyncio.gather(*(app.stack.process.admission.admit("default", None, None) for _ in range(8))))

    assert app.wait(burst()) == 8
    app.wait(asyncio.sleep(STALE_SECONDS + 0.1))
    assert app.wait(burst()) == 8


async def test_under_a_cap_tenants_take_turns():
    cap, order = Cap(1), []

    async def work(tenant):
        await cap.acquire(tenant)
        await asyncio.sleep(0)
        order.append(tenant)
        cap.release()

    tasks = [asyncio.create_task(work(tenant)) for tenant in "aaaaacb"]
    await asyncio.sleep(0)
    tasks[5].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert "".join(order) == "aabaaa"


def test_a_node_runs_no_more_often_at_once_than_its_cap(serving):
    app = serving()
    runs = [app.post("/v1/runs", flow="narrow") for _ in range(5)]
    assert [app.settled(run)["output"] for run in runs] == [1] * 5


def test_a_failing_model_or_tool_is_left_alone_for_a_while(serving, model):
    app, model.respond = serving(), lambda request: Refuse(503)
    said = [send(app).json()["reply"]["content"] for _ in range(6)]
    assert ["keeps failing" in text for text in said] == [False] * 5 + [True] and len(model.requests) == 5
    model.respond = lambda request: "Back."
    until(lambda: send(app).json()["reply"]["content"] == "Back.")
    runs = [app.run("stuck") for _ in range(6)]
    assert [run["status"] for run in runs[:5]] == ["waiting"] * 5 and runs[5]["error"]["code"] == "circuit_open"
