import json
import re
import time

from perdure.llm.prompt import tokens_in
from perdure.memory.entities import believed, by_pattern
from perdure.spec.memory import Entity
from perdure.spec.values import normalized
from perdure.testing import Call, Chunks, Refuse, Say, until, user_text
from tests.support import RECALL, delta, fresh, results_in, said_in, write_app

ORDER = {"order_id": Entity(pattern=r"\b[A-Z]\d{4}\b")}


def system(request):
    return request["messages"][0]["content"]


def is_summary(request):
    return "running summary" in system(request)


def test_an_order_number_from_turn_1_is_used_in_turn_200_under_4000_tokens_across_a_restart(start, model, tmp_path):
    def respond(request):
        last = request["messages"][-1]
        if is_summary(request):
            return "They have been chatting."
        if last["role"] == "user" and user_text(request) == "Where is it?":
            return Call("get_order", order_id=re.search(r'"order_id":"(\w+)"', last["content"])[1])
        # Calls and results fall at every place in the window, which the model would refuse to see parted.
        return Call("get_order", order_id="other") if "look" in last["content"] else "Noted. " * 20

    model.respond, name = respond, fresh()
    for turns in (range(1, 100), range(100, 200)):
        with start(RECALL, data_dir=tmp_path) as app:
            for turn in turns:
                text = "It is about order B7731." if turn == 1 else f"Remark {turn}, {'look' * (turn % 3 == 0)}. " * 8
                assert app.say(name, text, user="u")["status"] == "completed"
            if turn == 199:
                app.say(name, "Where is it?")
    last = [request for request in model.requests if not is_summary(request)][-1]
    assert results_in(last)[-1]["data"]["id"] == results_in(last)[-1]["data"]["known"] == "B7731"
    assert (
        "They have been chatting." in last["messages"][1]["content"]
        and "Remark 199" in str(last)
        and "Remark 100," not in str(last)
    )
    assert max(tokens_in(len(json.dumps(request["messages"]))) for request in model.requests) < 4000
    summed = "".join(request["messages"][1]["content"] for request in model.requests if is_summary(request))
    assert [turn for turn in range(2, 170) if f"Remark {turn}," not in summed] == []
    assert "xxx" not in summed


def test_no_reply_waits_for_a_summary_and_one_that_fails_is_tried_again(start, model, tmp_path):
    yaml = "name: w\nmodels: {default: {retries: 0}}\nroles: {a: {instructions: Help., window: {turns: 4}}}"
    summaries = iter([Refuse(500), Say("Slow but sure.", pause=0.7)])
    model.respond = lambda request: next(summaries, "Later.") if is_summary(request) else "Yes."
    with start(write_app(tmp_path, yaml)) as app:
        for turn in range(1, 6):
            app.say("c", f"turn {turn}")
        until(lambda: any(map(is_summary, model.requests)))
        time.sleep(0.5)
        app.say("c", "turn 6")
        assert said_in(model.requests[6])[0] == "turn 2"
        assert app.get("/v1/conversations/c")["summary"] is None
        assert until(lambda: app.get("/v1/conversations/c")["summary"]) == "Slow but sure."
        early, late = (app.post("/v1/conversations/c/fork", turn=turn) for turn in (1, 6))
        assert (early["summary"], late["summary"]) == (None, "Slow but sure.")


def test_a_small_model_finds_entities_and_only_what_is_sure_and_was_said_is_kept(start, model, tmp_path):
    yaml = """
name: e
models: {small: {model: small}}
entities:
  tier: {description: Their tier., choices: [gold, silver], model: small}
  city: {description: Where they live., model: small}
  pet: {description: Their pet., model: small}
roles: {a: {instructions: "Tier: {{ entities.tier }}."}}
"""
    found = {"tier": ("gold", 0.95), "city": ("Paris", 0.99), "pet": ("cat", 0.4)}
    answer = json.dumps({name: {"value": value, "confidence": sure} for name, (value, sure) in found.items()})
    model.respond = lambda request: answer if request["model"] == "small" else "Hello."
    with start(write_app(tmp_path, yaml)) as app:
        app.say("c", "I am a top customer, and may get a cat.")
        assert until(lambda: app.get("/v1/conversations/c")["entities"]) == {"tier": "gold"}
        app.say("c", "And?")
    assert system([r for r in model.requests if r["model"] != "small"][-1]).startswith("Tier: gold.")


def test_the_calls_that_take_notes_count_in_the_turns_usage(start, model, tmp_path):
    def billed(request):
        usage = {"prompt_tokens": 100 if "tier" in system(request) else 7, "completion_tokens": 1}
        return Chunks([delta("stop", content="{}") | {"usage": usage}])

    model.respond = billed
    yaml = "name: e\nentities: {tier: {description: Their tier.}}\nroles: {a: {instructions: Help.}}"
    with start(write_app(tmp_path, yaml)) as app:
        turn = app.say("c", "Hello")
        until(lambda: app.settled(turn)["usage"]["input_tokens"] == 107)
        assert app.get("/v1/versions")["data"][0]["tokens"] == 109


def test_a_pattern_keeps_only_what_is_unambiguous():
    def after(text, known="A1001"):
        return by_pattern(ORDER, {"order_id": known}, text, 1).get("order_id", {"value": known})["value"]

    assert after("no number") == after("A1001 or B2002?") == "A1001"
    assert after("查一下订单Ｂ２００２吧") == "B2002"
    assert after("B2002 or C3003?") is None
    assert believed({"x": Entity()}, normalized({"x": "not an object"}), "text", 1) == {}
