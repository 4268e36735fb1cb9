"""A second worker waits for the first one's result, and does not begin again."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from perdure.testing import Say, until
from tests.cluster import cluster
from tests.support import BANK, calls_with, fresh, send_only

# The frozen worker's own open polls take the first few retries, each for a heartbeat's time-out.
FREEZE_SECONDS = 22


@pytest.fixture(scope="module")
def database(new_postgres):
    return new_postgres()


@pytest.fixture(scope="module")
def pair(tmp_path_factory, database, _model_server):
    with cluster(BANK, tmp_path_factory.mktemp("pair"), database, _model_server) as running:
        yield running


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def began(pair, **how):
    run = pair.post("/v1/runs", flow="transfer", input={"tag": (tag := fresh()), **how})
    (first,) = until(lambda: calls_with(pair.data, f"began {tag}"))
    return tag, run, first["pid"]


def completed(pair, run):
    until(lambda: pair.get(f"/v1/runs/{run['id']}")["status"] == "completed", 60)


def restart_the_dead(pair):
    for worker in pair.workers:
        if not worker.is_running:
            asyncio.run(worker.restart())


def test_a_slow_answer_is_bought_once(pair, model):
    model.respond = lambda request: Say("one two three four five", pause=0.5)
    with ThreadPoolExecutor(12) as pool:
        turns = list(pool.map(lambda _: pair.say(fresh(), "talk"), range(24)))
    assert {turn["status"] for turn in turns} == {"completed"} and len(model.requests) == 24


def test_a_blocking_tool_pays_once(pair):
    tag, run, _ = began(pair, block=8)
    until(
        lambda: (
            calls_with(pair.data, tag) and len(calls_with(pair.data, tag)) >= len(calls_with(pair.data, f"began {tag}"))
        )
    )
    completed(pair, run)
    assert len(calls_with(pair.data, tag)) == 1


def test_a_frozen_worker_pays_once(pair):
    tag, run, pid = began(pair, wait=1)
    with frozen(pid):
        time.sleep(FREEZE_SECONDS)
    completed(pair, run)
    assert len(calls_with(pair.data, f"began {tag}")) == len(calls_with(pair.data, tag)) == 1


def test_a_frozen_workers_answer_is_not_bought_again(pair, model, database):
    model.respond = lambda request: Say("one two three four five", pause=0.5)
    turn = send_only(pair, fresh(), "talk")
    until(lambda: model.requests)
    with psycopg.connect(database) as db:
        (holder,) = db.execute("SELECT worker FROM claims WHERE run_id = %s", [turn["id"]]).fetchone()
    with frozen(next(worker.pid for worker in pair.workers if f":{worker.pid}:" in holder)):
        time.sleep(FREEZE_SECONDS)
    completed(pair, turn)
    assert len(model.requests) == 1


def test_a_call_that_died_with_its_worker_and_did_not_happen_is_made_again(pair):
    tag, run, pid = began(pair, wait=30)
    pair.worker_with(pid).kill()
    completed(pair, run)
    restart_the_dead(pair)
    assert len(calls_with(pair.data, tag)) == 1


def test_a_step_that_kills_its_worker_three_times_goes_to_a_person(pair):
    run = pair.post("/v1/runs", flow="poison", input={"tag": (tag := fresh())})

    def asked():
        restart_the_dead(pair)
        return pair.reviews(run)

    (review,) = until(asked, 90)
    assert (review["kind"], len(calls_with(pair.data, tag))) == ("step_crashed", 3)
    pair.decide(review, "failed")
    assert pair.settled(run)["error"]["code"] == "step_crashed"


def test_a_process_that_freezes_inside_a_transaction_loses_its_locks(pair, database):
    from perdure.store.access import audit
    from perdure.store.database import Database, StoreDown

    async def freeze_holding_the_audit_lock():
        db = await Database.open(database)
        try:
            with pytest.raises(StoreDown):
                await db.write(lambda tx: (audit.note(tx, "default", "test", None), tx.last_acts.append(pay_meanwhile)))
        finally:
            await db.close()

    def pay_meanwhile():
        run = pair.post("/v1/runs", flow="payment", input={"tag": fresh(), "amount": 1})
        assert pair.settled(run)["status"] == "completed"

    asyncio.run(freeze_holding_the_audit_lock())
