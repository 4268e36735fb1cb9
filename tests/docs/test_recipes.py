"""Each recipe, added to the `hello` app as its page says."""

import re
from datetime import datetime, timedelta

import pytest
from ruamel.yaml import YAML

from perdure.cli.examples import EXAMPLES
from perdure.spec.values import dumps
from perdure.testing import Call, until
from tests.support import ROOT, results_in, schedule_of, write_app

SECTIONS = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)+)", (ROOT / "docs" / "recipes.md").read_text(), re.MULTILINE))


def merged(base, more):
    both = isinstance(base, dict) and isinstance(more, dict)
    return base | {key: merged(base.get(key), value) for key, value in more.items()} if both else more


@pytest.fixture
def recipe(start, tmp_path):
    def serving(title):
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.DOTALL))
        app = merged(*map(YAML(typ="safe").load, ((EXAMPLES / "hello" / "app.yaml").read_text(), blocks["yaml"])))
        tools = (EXAMPLES / "hello" / "tools.py").read_text() + blocks.get("python", "")
        return start(write_app(tmp_path, dumps(app), tools))

    return serving


def test_confirm_a_write(recipe, model):
    model.script(Call("cancel_order", order_id="A1"), "Done.")
    with recipe("Confirm a write") as app:
        assert [app.say("c", text)["reply"]["content"] for text in ("Cancel A1", "Yes")] == [
            "Cancel order A1?",
            "Done.",
        ]
    assert results_in(model.requests[-1])[-1]["data"] == "Order A1 is cancelled."


def test_hand_over_to_a_person(recipe, model):
    model.script(Call("request_human", summary="A late order."), "I have asked.")
    with recipe("Hand over to a person") as app:
        app.say("c", "A person, please")
        (review,) = until(lambda: app.get("/v1/reviews", queue="support")["data"])
        app.decide(review, "approve")
        assert app.get("/v1/conversations/c")["status"] == "taken_over"


def test_guard_a_role(recipe, model):
    model.script("Have a discount.", "I am sorry.")
    with recipe("Guard a role") as app:
        replies = [app.say("c", text)["reply"]["content"] for text in ("4111 1111 1111 1111", "It is late")]
    assert replies == ["Please do not write card numbers here.", "I am sorry."] and "4111" not in str(model.requests)


def test_a_nightly_job(recipe, model):
    model.script("Three orders.")
    with recipe("A nightly job") as app:
        app.wait(until(lambda: schedule_of(app, "nightly")).trigger())
        (run,) = until(lambda: app.get("/v1/runs", metadata="schedule:nightly")["data"])
        assert app.settled(run)["output"] == "Three orders."
    yesterday = datetime.fromisoformat(run["metadata"]["due"]).date() - timedelta(days=1)
    assert f"the orders of {yesterday}" in str(model.requests)
