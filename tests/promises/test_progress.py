"""Nothing that was accepted is lost, stuck or bought twice."""

import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from perdure.engine.steps import records
from perdure.runtime.settings import Settings
from perdure.testing import Call, Chunks, Say, serve, until
from perdure.testing.background import in_background
from perdure.workers.temporal_server import TemporalServer
from tests.support import (
    BANK,
    calls,
    delta,
    fragment,
    fresh,
    key,
    paid,
    refusal,
    results_in,
    say_as,
    send_only,
    workflow_of,
)


def tokens(run):
    return run["usage"]["input_tokens"] + run["usage"]["output_tokens"]


def test_an_interruption_that_is_refused_cancels_nothing(bank, monkeypatch):
    monkeypatch.setattr("perdure.engine.runs.lifecycle.MAX_QUEUED", 2)
    waiting = bank.say(name := fresh(), "refund", user="u1")
    for _ in range(2):
        send_only(bank, name, "survey")
    assert refusal(say_as(bank, None, name, "survey", if_busy="interrupt")) == (409, "queue_full")
    assert bank.settled(waiting)["status"] == "waiting"


@pytest.mark.parametrize(
    "chunks",
    [
        [fragment("balance", '{"account": "a"}', id="call\ud83d"), delta("tool_calls")],
        [fragment("balance", '{"account": ' + "[" * 970 + "]" * 970 + "}", id="c"), delta("tool_calls")],
        [delta(reasoning_content="\ud83d"), fragment("balance", '{"account": "a"}', id="c"), delta("tool_calls")],
        [fragment("balance", '{"account": "a"}', id="c"), delta("stop") | {"usage": {"prompt_tokens": 10**19}}],
        [fragment("balance", '{"account": "a"}', id="c"), delta("stop") | {"usage": {"prompt_tokens": "many"}}],
    ],
    ids=["surrogate in an id", "deep arguments", "surrogate in reasoning", "huge usage", "usage in words"],
)
def test_an_odd_answer_is_bought_once_and_the_turn_goes_on(bank, model, chunks):
    model.script(Chunks(chunks), "Done.")
    turn = bank.settled(send_only(bank, fresh(), "talk"), 15)
    assert turn["reply"]["content"] == "Done." and len(results_in(model.requests[1])) == 1
    assert len(model.requests) == 2 and tokens(turn) < 10_000


def test_an_answer_is_kept_while_the_disk_is_full(bank, model, monkeypatch):
    commit, until_then = records.commit, time.monotonic() + 3

    def full(*arguments):
        if time.monotonic() < until_then:
            raise sqlite3.OperationalError("database or disk is full")
        return commit(*arguments)

    monkeypatch.setattr(records, "commit", full)
    model.respond = lambda request: "Kept."
    assert bank.say(fresh(), "talk")["reply"]["content"] == "Kept." and len(model.requests) == 1


def test_an_answer_that_can_never_be_stored_fails_its_turn_and_frees_the_conversation(bank, model, monkeypatch):
    commit = records.commit

    def choosy(tx, run, step, record, *arguments):
        if "Unstorable" in str(record.output):
            raise OverflowError
        return commit(tx, run, step, record, *arguments)

    monkeypatch.setattr(records, "commit", choosy)
    model.respond = lambda request: "Unstorable."
    turn = bank.settled(send_only(bank, name := fresh(), "talk"), 15)
    assert (turn["status"], turn["error"]["code"], len(model.requests)) == ("failed", "internal_error", 1)
    assert tokens(turn) > 0 and bank.http.delete(f"/v1/conversations/{name}").is_success


@pytest.mark.parametrize("how, status", [("terminate", "failed"), ("cancel", "cancelled")])
def test_a_run_that_is_ended_in_temporal_is_undone_with_no_one_looking(start, monkeypatch, how, status):
    monkeypatch.setattr("perdure.workers.watchdog.ROUND_SECONDS", 1)
    with start(BANK) as bank:
        run = bank.run("errand", {"tag": "t"})
        handle = bank.stack.temporal.get_workflow_handle(run["temporal_url"].rpartition("/")[2].replace("%3A", ":"))
        bank.wait(getattr(handle, how)())
        until(lambda: calls(bank, "released t hold"))
        ended = until(lambda: (found := bank.settled(run))["ended_at"] and found)
        assert ended["status"] == status and {"tool": "pay", "status": "stands"} in ended["effects"]


def test_a_message_does_not_revive_a_turn_that_was_terminated(bank):
    waiting = bank.say(name := fresh(), "refund", user="u1")
    bank.wait(workflow_of(bank, name).terminate())
    assert bank.settled(send_only(bank, name, "survey"))["status"] == "completed"
    assert bank.settled(waiting)["error"]["code"] == "workflow_terminated"


def test_timers_and_reviews_go_on_after_temporal_has_lost_its_data(tmp_path, monkeypatch):
    monkeypatch.setattr("perdure.workers.watchdog.ROUND_SECONDS", 1)
    server = TemporalServer(tmp_path / "temporal", Settings().cache_dir)
    with in_background(server.running()) as (_, loop), serve(BANK, temporal_address=server.address) as bank:
        turn = bank.say("c", "refund it", user="u1")
        napping = bank.run("nap", {"tag": "t"})
        asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
        for file in (tmp_path / "temporal").glob("temporal.db*"):
            file.unlink()
        asyncio.run_coroutine_threadsafe(server.start(), loop).result()

        assert until(lambda: paid(bank, "t"), 60) == [4] and len(calls(bank, "t hold")) == 1
        assert bank.settled(napping)["status"] == "completed"
        bank.decide(bank.reviews(turn)[0], "approve")
        assert bank.settled(turn)["status"] == "completed"
        bank.say("c", "7")
        assert paid(bank, "refund it") == [820]
        assert [m["content"] for m in bank.get("/v1/conversations/c/messages")["data"]].count("refund it") == 1


def test_a_stopped_answer_counts_against_the_budget(bank, model):
    thrifty, name = key(bank, "chat", tenant="thrifty"), fresh()
    model.script(Say("word " * 500, pause=0.02))
    bank.http.post(f"/v1/conversations/{name}/messages?wait=false", json={"content": "talk"}, headers=thrifty)
    until(lambda: "word" in bank.http.get(f"/v1/conversations/{name}/events?follow=false", headers=thrifty).text)
    stopped = bank.http.post(f"/v1/conversations/{name}/cancel", headers=thrifty).json()
    assert stopped["status"] == "cancelled" and stopped["usage"]["estimated"] and tokens(stopped) > 60
    assert refusal(say_as(bank, thrifty, name, "talk")) == (429, "budget_spent")


def test_an_answer_that_was_cut_and_asked_for_again_is_counted_too(bank, model):
    model.script("Whole.", Chunks([delta(content="Half")]), "Whole.")
    once, twice = bank.say(fresh(), "talk"), bank.say(fresh(), "talk")
    assert twice["usage"]["input_tokens"] > 1.5 * once["usage"]["input_tokens"]


def test_a_models_timeout_covers_the_whole_answer(bank, model):
    model.script(Say("drip " * 40, pause=0.2))
    turn = bank.say(fresh(), "hurry")
    assert turn["error"]["code"] == "model_unavailable" and "within 1 s" in turn["error"]["message"]


def test_a_model_is_given_only_the_code_and_message_of_a_refusal(bank, model):
    model.script([Call("pay", tag=(tag := fresh()), amount=50_000), Call("pay", tag=tag, amount=5)], "Done.")
    bank.say(fresh(), "talk")
    refused, made = results_in(model.requests[1])
    assert refused == {
        "status": "error",
        "error": {"code": "above_cover", "message": "That is more than the policy covers."},
    }
    assert made["status"] == "success"


def test_a_locked_sqlite_file_stops_no_reader(bank):
    bank.say(name := fresh(), "survey")
    with (
        closing(sqlite3.connect(bank.stack.services.settings.data_dir / "perdure.db")) as other,
        ThreadPoolExecutor() as pool,
    ):
        other.execute("BEGIN IMMEDIATE")
        writing = pool.submit(bank.say, name, "5")
        until(lambda: bank.stack.services.db._engine._draining.done() is False)
        assert bank.http.get(f"/v1/conversations/{name}", timeout=3).is_success and not writing.done()
        other.rollback()
        assert writing.result()["reply"]["content"] == "Noted 5."


def test_a_conversation_with_messages_in_line_is_deleted(bank):
    bank.say(name := fresh(), "refund", user="u1")
    for _ in range(3):
        send_only(bank, name, "survey")
    assert bank.http.delete(f"/v1/conversations/{name}").is_success


def test_a_turn_that_is_queued_behind_a_pause_can_be_cancelled(bank):
    bank.say(name := fresh(), "survey", user="u1")
    bank.post(f"/v1/conversations/{name}/pause")
    turn = send_only(bank, name, "5")
    assert bank.post(f"/v1/runs/{turn['id']}/cancel")["status"] == "cancelled"


def test_a_failed_runs_timeline_tells_branches_not_taken_from_nodes_not_reached(bank):
    name = fresh()
    bank.say(name, f"book {fresh()}", user="u1")
    turn = bank.say(name, "7")
    statuses = {node["name"]: node["status"] for node in bank.get(f"/v1/runs/{turn['id']}/timeline")["nodes"]}
    assert [statuses[node] for node in ("issue", "survey", "thanks")] == ["failed", "skipped", "skipped"]
    waiting = bank.say(fresh(), "refund", user="u1")
    statuses = {node["name"]: node["status"] for node in bank.get(f"/v1/runs/{waiting['id']}/timeline")["nodes"]}
    assert [statuses[node] for node in ("check", "refund", "survey")] == ["waiting", "ahead", "skipped"]
