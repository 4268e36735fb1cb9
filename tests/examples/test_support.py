"""The default demo, as a new user meets it."""

import sqlite3
from contextlib import closing

import pytest

from perdure.cli.examples import DEMO, EXAMPLES
from perdure.testing import Call, Refuse
from tests.support import WEAVIATE_GRPC_URL, WEAVIATE_URL, Dev, fresh, needs_weaviate, perdure, results_in


def refunds(data):
    with closing(sqlite3.connect(data / "app" / "shop.db")) as shop:
        return shop.execute("SELECT order_id, cents FROM refunds").fetchall()


def assert_cited_answers(app):
    for question, words, source in (
        ("How long do I have to return something?", ("quotation", "30 days"), "/kb/customer/en/returns.md"),
        ("运费是多少？", ("引用", "5 美元"), "/kb/customer/zh/shipping.md"),
    ):
        reply = app.say(fresh(), question)["reply"]
        assert all(word in reply["content"] for word in words)
        assert [citation["source"] for citation in reply["citations"]] == [source]


def test_with_no_model_it_cites_looks_up_and_pays_a_refund_once_across_a_kill(tmp_path):
    with Dev(None, tmp_path / "data") as dev:
        assert_cited_answers(dev)

        def reply(text, user="demo"):
            return dev.say(fresh(), text, user=user)["reply"]["content"]

        assert reply("Where is order A1001?") == "Order A1001 (Enamel kettle, $39.90) is shipped."
        assert reply("Where is order A1001?", "other") == "You have no order A1001."
        assert "signed-in user" in reply("Where is order A1001?", None)
        assert "fraud" not in reply("When should a supervisor reject a refund and tell the fraud team?")
        assert "found nothing" in reply("Who won the football last night?")
        for text in ("Can order A1001 be refunded?", "Do not refund order A1001", "A1001 能退款吗？"):
            assert "A1001" in reply(text) and refunds(dev.data) == []

        turn = dev.say("c", "Refund order A1002", user="demo")
        assert turn["status"] == "waiting"
        dev.kill()
        dev.start()
        (review,) = dev.reviews(turn)
        assert (review["values"], refunds(dev.data)) == ({"order_id": "A1002", "amount": 249}, [])
        dev.decide(review, "approve")
        dev.decide(review, "approve")
        assert "refunded $249.00" in dev.settled(turn)["reply"]["content"]
        assert "is refunded" in reply("Refund order A1002")
        assert refunds(dev.data) == [("A1002", 24900)]

        remote = ("--key", "test-key", "--data", dev.data)
        ran = perdure("run", "refund", '{"order_id": "A1001"}', "--user", "demo", *remote)
        assert (ran.returncode, ran.stdout) == (0, '{"refunded":39.90}\n') and "refund: completed" in ran.stderr
        ran = perdure("run", "refund", '{"order_id": "Z9"}', "--user", "demo", *remote)
        assert ran.returncode == 1 and "You have no order Z9." in ran.stderr
        chat = perdure("chat", *remote, input="Is there a warranty?\nRefund order A1003\n")
        assert "two-year" in chat.stdout and "payment-and-warranty.md" in chat.stderr and "supervisors" in chat.stderr


@needs_weaviate
def test_the_same_answers_come_from_weaviate(start):
    with start(DEMO, None, weaviate_url=WEAVIATE_URL, weaviate_grpc_url=WEAVIATE_GRPC_URL) as app:
        assert_cited_answers(app)
        assert not (app.stack.services.settings.data_dir / "index").exists()


def test_with_a_model_the_role_answers_and_the_quotation_serves_while_it_is_down(start, model):
    with start(DEMO) as app:
        model.script(
            "You have 30 days [1].",
            Call("get_order", order_id="B2001"),
            Call("refund_order", order_id="A1003", amount=150),
            "Done.",
        )
        reply = app.say("c", "How long do I have to return something?", user="demo")["reply"]
        assert (reply["content"], reply["citations"][0]["source"]) == (
            "You have 30 days [1].",
            "/kb/customer/en/returns.md",
        )
        turn = app.say("c", "The mixer is dented. Give me $150 back.")
        app.decide(app.reviews(turn)[0], "approve")
        assert app.settled(turn)["reply"]["content"] == "Done."
        assert [result["status"] for result in results_in(model.requests[-1])] == ["error", "success"]
        assert refunds(app.stack.services.settings.data_dir) == [("A1003", 15000)]
        model.respond = lambda request: Refuse(503)
        assert_cited_answers(app)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/app.yaml")))
def test_each_template_is_copied_and_checks_clean(tmp_path, name):
    assert perdure("init", name, "mine", cwd=tmp_path).returncode == 0
    checked = perdure("check", "mine", cwd=tmp_path)
    assert (checked.returncode, len(checked.stdout.splitlines())) == (0, 1)
    again = perdure("init", name, "mine", cwd=tmp_path)
    assert again.returncode == 1 and "not empty" in again.stderr
