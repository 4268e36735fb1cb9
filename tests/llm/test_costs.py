from decimal import Decimal

import pytest

from perdure.llm.pricing import usage_of
from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.spec.app import Price
from perdure.testing import Chunks
from tests.support import delta, fragment, write_app

PRICE = Price(input=2, cached_input="0.2", output=8)
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100}


@pytest.mark.parametrize(
    ("reported", "price", "cost"),
    [
        ({}, PRICE, "0.0028"),
        ({"prompt_cache_hit_tokens": 500}, PRICE, "0.0019"),
        ({"prompt_cache_hit_tokens": 500}, Price(input=2, output=8), "0.0028"),
        ({"prompt_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 400}}, PRICE, "0.0021"),
        ({"prompt_tokens_details": {"cached_tokens": 5000}}, PRICE, "0.001"),
        ({"total_tokens": 1200}, PRICE, "0.0036"),
        ({"cost": 0.1}, PRICE, "0.0028"),
        ({"cost": 0.1}, None, "0.1"),
        ({"cost": 0}, None, "0"),
        ({"cost": -1}, None, None),
        ({"cost": float("nan")}, None, None),
        ({"prompt_tokens_details": "none"}, None, None),
    ],
)
def test_cost_comes_from_the_price_or_else_from_the_server(reported, price, cost):
    assert usage_of(COUNTS | reported, price, 1, 1)["cost"] == (cost and Decimal(cost))


APP = """
name: priced
chat: lead
limits: {user: {cost: 0.01/w}}
models: {default: {price: {input: 2, cached_input: 0.2, output: 8}}}
roles:
  lead: {delegates: [clerk]}
  clerk: {}
"""
USED = {"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 500}}}
ANSWER = Chunks([delta("stop", content="Done."), USED])


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_cost_adds_up_at_every_level_and_ends_a_budget(request, start, model, tmp_path, store):
    url = request.getfixturevalue("new_postgres")() if store == "postgres" else None
    model.script(Chunks([fragment("ask_clerk", '{"task": "a"}'), delta("tool_calls"), USED]))
    model.respond = lambda request: ANSWER
    costs = [0, 0.0019, 0.0038, 0.0057, 0.0076, 0.0095]
    with start(write_app(tmp_path, APP), database_url=url) as app:
        turn = app.say("c", "go", user="u")
        steps = app.get(f"/v1/runs/{turn['id']}/timeline")["steps"]
        assert [step["usage"]["cost"] for step in steps if step["usage"]] == [costs[1]] * 2
        assert turn["usage"]["cost"] == costs[3]
        app.say("c", "again")
        app.post("/v1/conversations/c/fork", id="fork")
        app.say("fork", "more")
        totals = [app.get(f"/v1/conversations/{name}")["usage"] for name in ("c", "fork")]
        totals += [app.get("/v1/versions")["data"][0]["usage"], app.get("/v1/stats")["usage"]]
        assert [(usage["cost"], usage["input_tokens"], usage["cached_tokens"]) for usage in totals] == [
            (costs[calls], calls * 1000, calls * 500) for calls in (4, 1, 5, 5)
        ]
        assert (
            f'perdure_cost_total{{model="scripted",role="clerk",version="{turn["version"]}"}}'
            in app.http.get("/metrics").text
        )
        model.script(Chunks([delta("content_filter"), USED]))
        last = app.say("c", "the last")
        assert app.http.post(f"/v1/runs/{last['id']}/retry").status_code == 429
        refused = app.http.post("/v1/conversations/c/messages", json={"content": "more"})
        assert (refused.status_code, refused.json()["code"]) == (429, "budget_spent")
        assert app.say("other", "hi", user="v")["status"] == "completed"


def test_a_budget_in_money_needs_prices(tmp_path):
    with pytest.raises(BadApp, match="model 'default' has no price"):
        load_app(write_app(tmp_path, "name: a\nlimits: {tenant: {cost: 5/d}}\nroles: {r: {}}"))
