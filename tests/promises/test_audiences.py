"""What a customer, a member of staff and a model are each shown."""

import json
import time

import pytest

from perdure.testing import Call, until
from tests.support import approve_open, bearer, fresh, key, refusal, say_as, token, transcript, write_app

AS_STREAM = {"Accept": "text/event-stream"}


def all_that_is_shown(bank, headers, name):
    paths = ["", "/messages", "/turns", "/events?follow=false"]
    texts = [bank.http.get(f"/v1/conversations/{name}{path}", headers=headers).text for path in paths]
    turns = bank.get(f"/v1/conversations/{name}/turns")["data"]
    return "\n".join(texts + [bank.http.get(f"/v1/runs/{turn['id']}", headers=headers).text for turn in turns])


def test_a_customer_sees_the_values_only_of_a_tool_that_opts_in(bank, model):
    customer, name = token(bank, "u1"), fresh()
    model.script([Call("balance", account="ACC-77"), Call("rates", currency="CHF")], "Done.")
    streamed = say_as(bank, customer | AS_STREAM, name, "talk").text
    shown = all_that_is_shown(bank, customer, name)
    assert "ACC-77" not in shown + streamed and "4,242" not in shown + streamed
    assert "CHF" in streamed and "rate 1.07" in shown
    assert "4,242" in all_that_is_shown(bank, None, name)


def test_ag_ui_shows_a_customer_no_arguments(bank, model):
    model.script(Call("balance", account="ACC-77"), "Done.")
    body = {"threadId": fresh(), "runId": "r", "messages": [{"id": "m", "role": "user", "content": "talk"}]}
    body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    streamed = bank.http.post("/ag-ui", json=body, headers=token(bank, "u1")).text
    assert "balance" in streamed and "ACC-77" not in streamed


def test_a_result_enters_no_prompt_of_a_caller_below_its_level(bank, model):
    name, low = fresh(), token(bank, "u1", permission_level=1)
    model.script(Call("vault"), "I looked.", Call("balance", account="a"), "I looked again.", "Hello.")
    bank.say(name, "talk", user="u1")
    for _ in range(2):
        say_as(bank, low, name, "talk more")
    assert "4711" in str(model.requests[1]) and "4711" not in str(model.requests[2:])
    assert "4,242" in str(model.requests[4])


def test_a_customer_is_shown_no_internal_error(bank):
    customer, name = token(bank, "u1"), fresh()
    turn = say_as(bank, customer, name, "broken").json()
    asked = {"model": "counter", "messages": [{"role": "user", "content": "broken"}]}
    mcp = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "chat", "arguments": {"message": "broken"}},
    }
    shown = [
        json.dumps(turn),
        all_that_is_shown(bank, customer, name),
        bank.http.post("/v1/chat/completions", json=asked, headers=customer).text,
        bank.http.post("/v1/chat/completions", json=asked | {"user": "u1"}, headers=key(bank, "chat")).text,
        bank.http.post("/mcp", json=mcp, headers=customer | {"Accept": "application/json, text/event-stream"}).text,
    ]
    assert all("template_error" in text and "secret_field" not in text for text in shown)
    assert "secret_field" in bank.settled(turn)["error"]["message"]


def test_a_customer_is_shown_a_tools_own_refusal_and_no_operators_comment(bank):
    customer = token(bank, "u1")
    refused = bank.run("payment", {"tag": fresh(), "amount": 50_000}, user="u1")
    assert "policy covers" in bank.http.get(f"/v1/runs/{refused['id']}", headers=customer).json()["error"]["message"]
    run = bank.run("payment", {"tag": fresh(), "amount": 5, "mode": "lose_answer"}, user="u1")
    bank.decide(bank.reviews(run)[0], "failed", comment="Suspected fraud.")
    assert bank.settled(run)["status"] == "failed"
    assert "fraud" not in bank.http.get(f"/v1/runs/{run['id']}", headers=customer).text


def test_a_customer_is_shown_no_json_that_was_meant_for_the_flow(bank, model):
    model.script('{"risk": "high"}')
    assert "high" not in bank.say(fresh(), "assess", user="u1")["reply"]["content"]
    turn = bank.say(name := fresh(), "errand", user="u1")
    approve_open(bank, {"id": bank.settled(turn)["steps"][0]["output"]["run_id"]})
    assert transcript(bank, name)[-1]["content"] == "Your request (errand) is finished."


@pytest.mark.parametrize("next_user", ["u1", "u2"])
def test_a_notice_does_not_reach_a_later_conversation_of_the_same_id(bank, next_user):
    turn = bank.say(name := fresh(), "errand", user="u1")
    run = bank.settled({"id": bank.settled(turn)["steps"][0]["output"]["run_id"]})
    assert bank.http.delete(f"/v1/conversations/{name}").is_success
    bank.say(name, "survey", user=next_user)
    assert bank.get("/v1/reviews", conversation_id=name)["data"] == []
    assert approve_open(bank, run)["status"] == "completed"
    assert [message["type"] for message in transcript(bank, name)] == ["input", "reply"]


def test_a_token_reaches_a_file_with_no_owner_only_once_a_key_has_given_it_to_its_user(bank):
    customer = token(bank, "u1")
    file = bank.http.post("/v1/files", files={"file": ("prices.txt", b"wholesale")}).json()["id"]
    attached = [{"type": "text", "text": "survey"}, {"type": "file", "file": file}]

    def fetched(headers):
        body = {"flow": "fetch", "input": {"file": file}}
        return bank.http.post("/v1/runs?wait=true", json=body, headers=headers).json()["output"]

    assert say_as(bank, customer, fresh(), attached).status_code == 422 and fetched(customer) is None
    assert fetched(None) == "wholesale"
    bank.say(fresh(), attached, user="u1")
    assert fetched(customer) == "wholesale" and fetched(token(bank, "u2")) is None


def test_an_erased_users_token_ends(bank):
    old = token(bank, user := fresh())
    bank.http.delete(f"/v1/users/{user}")
    assert say_as(bank, old, fresh(), "survey").status_code == 401
    assert say_as(bank, token(bank, user), fresh(), "survey").status_code == 200


@pytest.mark.parametrize("ending", ["revoked", "signed out"])
def test_an_open_stream_ends_with_its_credential(bank, ending):
    bank.say(name := fresh(), "survey", user="u1")
    made = bank.post("/v1/keys", scopes=["chat"])
    headers = bearer(made["key"])
    if ending == "signed out":
        cookie = bank.http.post("/console/login", data={"key": made["key"]}).headers["set-cookie"].partition(";")[0]
        bank.http.cookies.clear()
        headers = {"Authorization": "", "Cookie": cookie}
    with bank.http.stream("GET", f"/v1/conversations/{name}/events", headers=headers) as stream:
        lines = stream.iter_lines()
        assert any("turn.completed" in line for line in lines)
        if ending == "revoked":
            bank.http.delete(f"/v1/keys/{made['id']}")
        else:
            bank.http.post("/console/logout", headers=headers)
        deadline = time.monotonic() + 5
        for _ in lines:
            assert time.monotonic() < deadline
    assert time.monotonic() < deadline


LEVELS = """
name: levels
language: en
rag: {rerank_model: false}
chat: front
roles:
  front: {instructions: You are front., permission_level: 1, knowledge_scope: ^/kb/open/, handoffs: [back]}
  back: {instructions: You are back., permission_level: 4, knowledge_scope: ^/kb/, tools: [search_knowledge]}
flows:
  audit:
    as: back
    public: true
    subscribes: [audit.asked]
    nodes: {found: {retrieve: refund limit, min_confidence: 0}}
    edges: [{from: input, to: found}]
    output: "{{ found.results | map(attribute='content') | sort }}"
"""


def test_retrieval_never_passes_the_callers_level(start, model, tmp_path):
    documents = {"knowledge/open/a.md": "Refunds take a week.", "knowledge/staff/b.md": "The refund limit is 9,999."}
    with start(write_app(tmp_path, LEVELS, **documents)) as app:
        low = key(app, "chat", "search", "knowledge", permission_level=1)
        assert len(app.run("audit")["output"]) == 2
        (sent,) = app.http.post("/v1/messages", json={"type": "audit.asked"}, headers=low).json()["data"]
        assert until(lambda: app.settled(sent)["output"]) == ["Refunds take a week."]

        model.script(Call("transfer_to_back", reason="r"), Call("search_knowledge", query="refunds"), "Done.")
        say_as(app, low, "c", "What is the refund limit?")
        assert "a week" in str(model.requests[2]) and "9,999" not in str(model.requests)

        for role in ({}, {"role": "back"}):
            found = app.http.post(
                "/v1/rag/search", json={"query": "refund limit", "min_confidence": 0} | role, headers=low
            )
            assert [passage["content"] for passage in found.json()["results"]] == ["Refunds take a week."]
        assert refusal(app.http.get("/v1/rag/chunks?path=/kb/staff/b.md", headers=low)) == (403, "level_too_low")
