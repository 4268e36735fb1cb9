"""Search and intent in the light of the conversation, on the real multilingual models."""

import pytest

from perdure.rag.search import followups
from perdure.rag.search.history import MAX_CHARACTERS, MAX_MESSAGES, Utterance, recent
from perdure.rag.search.languages import script_of
from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import Call, replay
from tests.support import fresh, write_app

APP = """
name: shop
chat: main
intents:
  topics:
    examples:
      delivery: [Where is my parcel?, When will my order arrive?, Track my package]
      refund: [I want my money back, Please refund this order, How do I get a refund?]
roles:
  helper: {knowledge_scope: ^/kb/, tools: [search_knowledge]}
flows:
  main:
    as: helper
    nodes:
      search: {retrieve: "{{ input.content }}", min_confidence: 0.02}
      alone: {retrieve: "{{ input.content }}", min_confidence: 0, history: false}
      rewritten: {retrieve: "{{ input.content }}", rewrite: true}
      intent: {classify: topics}
      answer: {role: helper}
      quote: {reply: "{{ search.best or 'Nothing.' }}"}
      quote_alone: {reply: "{{ alone.best }}"}
      quote_rewritten: {reply: "{{ rewritten.best }}"}
      label: {reply: "{{ intent.intent or 'none' }} {{ intent.confidence }} Which one?"}
    edges:
      - {from: input, to: search, when: not input.metadata.way}
      - {from: input, to: alone, when: input.metadata.way == 'alone'}
      - {from: input, to: rewritten, when: input.metadata.way == 'rewritten'}
      - {from: input, to: intent, when: input.metadata.way == 'intent'}
      - {from: input, to: answer, when: input.metadata.way == 'role'}
      - {from: search, to: quote}
      - {from: alone, to: quote_alone}
      - {from: rewritten, to: quote_rewritten}
      - {from: intent, to: label}
"""
PRODUCTS = {
    "Aurora kettle": ("boils a litre of water in three minutes", "$39"),
    "Titan blender": ("crushes ice for smoothies", "$89"),
    "Sakura knife": ("has a forged blade and a walnut handle", "$120"),
}
FILES = {
    f"knowledge/{name}.md": f"# {name}\n## Overview\nThe {name} {does}.\n## Price\nThe {name} costs {price}."
    for name, (does, price) in PRODUCTS.items()
} | {
    "knowledge/abroad.md": "# Shipping abroad\nWe ship abroad to Canada, China, Singapore and the European Union.",
    "knowledge/abroad-zh.md": "# 国际配送\n我们可以寄往加拿大、中国、新加坡和欧盟。",
    "knowledge/hours.md": "# Opening hours\nThe help desk's staff work from Monday to Friday, 9 am to 6 pm.",
    "knowledge/hours-zh.md": "# 服务时间\n人工客服的工作时间为周一至周五上午 9 点到下午 6 点。",
    "knowledge/invoice-zh.md": "# 发票\n发票在发货当天通过电子邮件发送。",
}
HOW_MUCH = "And how much is it?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_app(tmp_path_factory.mktemp("shop"), APP, **FILES)


@pytest.fixture(scope="module")
def app(start, folder):
    with start(folder) as served:
        yield served


def say(app, conversation, text, way=None, **fields):
    return app.say(conversation, text, metadata={"way": way}, **fields)["reply"]["content"]


def best(app, query, *history):
    messages = [{"role": role, "content": content} for role, content in history]
    return app.post("/v1/rag/search", query=query, history=messages)["results"][0]["content"]


@pytest.mark.parametrize("name", PRODUCTS)
def test_it_is_the_product_just_named_in_this_conversation(app, model, name):
    conversation = fresh()
    say(app, conversation, "Tell me about the Titan blender")
    say(app, conversation, f"Tell me about the {name}")
    assert say(app, conversation, HOW_MUCH) == f"The {name} costs {PRODUCTS[name][1]}."
    assert not model.requests


def test_a_change_of_subject_is_not_dragged_back(app):
    conversation = fresh()
    say(app, conversation, "Tell me about the Aurora kettle")
    assert "Canada" in say(app, conversation, "Is it possible to ship abroad?")
    assert "$120" in say(app, conversation, "How much is the Sakura knife?")
    assert say(app, conversation, "OK, thanks") == "Nothing."
    assert say(app, conversation, "Who won the football last night?") == "Nothing."


def test_a_node_may_read_each_message_alone(app):
    conversations = {name: fresh() for name in PRODUCTS}
    for name, conversation in conversations.items():
        say(app, conversation, f"Tell me about the {name}")
    assert len({say(app, conversation, HOW_MUCH, "alone") for conversation in conversations.values()}) == 1


def test_what_a_tool_gave_is_no_part_of_the_history(app, model):
    model.script(Call("search_knowledge", query="Titan blender"), "Take the Sakura knife.")
    say(app, conversation := fresh(), "Suggest a gift", "role")
    assert "$120" in say(app, conversation, HOW_MUCH)


def test_the_route_takes_history_and_never_serves_the_results_of_another(app):
    for name, (_, price) in PRODUCTS.items():
        history = [("user", "Suggest a gift"), ("assistant", f"Take the {name}."), ("tool", "Titan blender")]
        assert price in best(app, HOW_MUCH, *history)
    history = [{"role": "user", "content": "Tell me about the Aurora kettle"}]
    assert app.post("/v1/rag/search", query=HOW_MUCH, history=history, filter={"source": "/none"})["results"] == []
    unknown = {"query": "x", "history": [{"role": "narrator", "content": "x"}]}
    assert app.http.post("/v1/rag/search", json=unknown).status_code == 422


def test_the_language_of_the_question_wins_only_among_equals(app):
    assert best(app, "do u deliver to germany").startswith("We ship")
    assert best(app, "你们几点上班").startswith("人工客服")
    assert best(app, "When is the invoice emailed?").startswith("发票")


def test_a_rewrite_is_one_counted_call_that_replays(app, model, folder, tmp_path):
    model.script("Titan blender price")
    say(app, conversation := fresh(), "Tell me about the Aurora kettle", "rewritten")
    assert not model.requests
    turn = app.say(conversation, HOW_MUCH, metadata={"way": "rewritten"})
    assert "$89" in turn["reply"]["content"]
    assert turn["usage"]["output_tokens"] > 0
    (request,) = model.requests
    assert "Aurora kettle" in str(request["messages"])
    (tmp_path / "case.json").write_bytes(app.http.get(f"/v1/conversations/{conversation}/export").content)
    assert replay(folder, tmp_path) == []


def test_a_rewrite_that_is_no_query_leaves_the_search_to_the_history(app, model):
    model.script("I am sorry. " * 50)
    say(app, conversation := fresh(), "Tell me about the Aurora kettle", "rewritten")
    assert "$39" in say(app, conversation, HOW_MUCH, "rewritten")


def test_a_rewrite_must_name_a_model_of_the_app(tmp_path):
    with pytest.raises(BadApp, match="small"):
        load_app(write_app(tmp_path, APP.replace("rewrite: true", "rewrite: small")))


def test_a_choice_goes_on_with_the_request_before_it_and_a_yes_or_no_has_no_intent(app):
    conversation = fresh()
    texts = ["the second one", "I want a refund", "Yes", "the second one", "Where is my order?", "No", "that one"]
    found = [say(app, conversation, text, "intent").split() for text in texts]
    assert [words[0] for words in found] == ["none", "refund", "none", "refund", "delivery", "none", "none"]
    assert float(found[3][1]) <= 0.7


def test_the_history_that_is_kept_is_bounded():
    kept = recent([Utterance("user", f"{number} " + "word " * 1000) for number in range(500)])
    assert [len(message.text) for message in kept] == [MAX_CHARACTERS] * MAX_MESSAGES
    assert kept[-1].text.startswith("499")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HOW_MUCH, True),
        ("Is that one dishwasher safe?", True),
        ("多少钱？", True),
        ("它有保修吗？", True),
        ("How much is shipping?", False),
        ("How long does it take to deliver?", False),
        ("I bought a kettle last week and it leaks from the lid", False),
        ("退货政策是什么？", False),
    ],
)
def test_only_a_short_question_that_points_back_leans_on_the_conversation(text, expected):
    assert followups.leans(text) is expected


def test_a_foreign_name_does_not_change_the_script_of_a_text():
    texts = ["Can I pay for my order with 支付宝?", "可以用 PayPal 吗", "A1001"]
    assert [script_of(text) for text in texts] == ["latin", "han", None]
