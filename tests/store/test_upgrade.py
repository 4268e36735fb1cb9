"""The released code leaves work unfinished and is killed. Today's code finishes it, on the same store and Temporal."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import perdure
from perdure.rag.models.inference import ENGLISH, SearchModels
from perdure.runtime.settings import Settings
from perdure.store.knowledge.embeddings import Embedding
from perdure.testing import Call, ScriptedModel, until
from perdure.testing.harness import Api
from tests.support import ROOT, Dev, calls_with, key, results_in, token, transcript

RELEASE = "42ea3ed3c71218642a32e008d77c649400d5b863"
APP = ROOT / "tests" / "apps" / "upgrade"
# A token lasts only as long as the key that issued it, so both versions have the same one.
ADMIN_KEY = "test-key"
TIMER_SECONDS = 12
DOCUMENTS = [
    {"path": "/kb/returns.md", "text": "Shoes can be returned within 45 days."},
    {"path": "/kb/hours.md", "text": "The shop opens at nine."},
    {"path": "/kb/locker.md", "text": "The code of my locker is 5150.", "owner": "ann"},
]


@dataclass
class Upgraded:
    api: Api
    model: ScriptedModel
    data: Path
    release: Path
    # What the released code returned, by name.
    runs: dict
    credentials: dict

    def calls(self, tag, field):
        """For each tool call with this tag, which code made it, and one of its fields."""
        names = {self.release / "perdure": "release", Path(perdure.__file__).parent: "today"}
        return [(names[Path(call["package"])], call[field]) for call in calls_with(self.data, tag)]

    def finished(self, run):
        def ended():
            found = self.api.get(f"/v1/runs/{run['id']}")
            return found["status"] in ("completed", "failed", "cancelled") and found

        found = until(ended, 60)
        assert found["status"] == "completed", found
        return found


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the released package alone. Its dependencies are this environment's."""
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "perdure.tar"
    command = ["git", "archive", "--prefix=perdure/", "--output", archive, RELEASE]
    archived = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if archived.returncode:
        pytest.fail(
            f"This test needs the released commit {RELEASE[:7]}, and git said: {archived.stderr.strip()}\n"
            "Run it in a full clone. `git fetch --unshallow` completes a shallow one.",
            pytrace=False,
        )
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", archive], check=True)
    # The release would need torch to convert its model, so it must find today's conversion in the cache.
    asyncio.run(SearchModels(Settings().cache_dir).get("embed", Embedding(ENGLISH[0])))
    return folder / "site"


def respond(request):
    if results := results_in(request):
        return f"Refunded {results[-1]['data']}."
    return Call("refund", amount=120) if "refund" in request["messages"][-1]["content"] else "Noted."


def approve(api, review, credential, **fields):
    decision = {"decision": "approve", **fields}
    # The release has no revisions.
    if "revision" in review:
        decision["revision"] = review["revision"]
    response = api.http.post(f"/v1/reviews/{review['id']}/decision", json=decision, headers=credential)
    assert response.is_success, response.text
    return response.json()


def make_credentials(old):
    return {
        "dana": key(old, "review", subject="dana"),
        "omar": key(old, "review", subject="omar", queues=["directors"]),
        "ann": token(old, "ann"),
    }


def leave_knowledge(old):
    job = old.post("/v1/rag/index?wait=true", documents=DOCUMENTS)
    assert [outcome["status"] for outcome in job["data"]] == ["indexed"] * len(DOCUMENTS)
    for topic, value in [("drink", "coffee"), ("drink", "green tea"), ("seat", "window")]:
        old.post("/v1/memory/preference_v1", user="ann", data={"topic": topic, "value": value})
    old.say("ann", "My parcel is blue.", user="ann")


def leave_waiting_work(old, reviewer):
    runs = {
        "review": old.run("claim", {"tag": "review", "amount": 40}),
        "refund": old.say("refund", "I want a refund.", user="bob"),
        "two approvals": old.run("large_claim", {"amount": 820}),
    }
    assert [run["status"] for run in runs.values()] == ["waiting"] * 3
    (review,) = old.reviews(runs["two approvals"])
    assert approve(old, review, reviewer, edits={"amount": 790})["status"] == "open"

    turn = old.say("form", "Pay me.", user="bob", metadata={"branch": "form"})
    (review,) = old.reviews(turn)
    approve(old, review, reviewer, edits={"amount": 250})
    until(lambda: transcript(old, "form")[-1]["content"] == "Which account?")
    assert old.say("form", "4417")["reply"]["content"] == "Which day?"

    turn = old.say("background", "File my claim.", user="bob", metadata={"branch": "background"})
    assert turn["reply"]["content"] == "Filed."
    until(lambda: old.get("/v1/reviews", conversation_id="background")["data"])
    return runs


def leave_running_work(old):
    runs = {flow: old.post("/v1/runs", flow=flow, input={}) for flow in ("reserve", "wire")}
    until(lambda: calls_with(old.data, "reserve") and calls_with(old.data, "wire"))
    # The timer comes last, so that the kill finds it still running.
    runs["timer"] = old.run("delayed")
    assert runs["timer"]["status"] == "waiting"
    return runs


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgraded(request, release, temporal, start, tmp_path_factory):
    data = tmp_path_factory.mktemp("upgrade") / "data"
    database_url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    environment = {
        "PYTHONPATH": str(release),
        # Otherwise the checkout, as the working directory, comes first on the path.
        "PYTHONSAFEPATH": "1",
        "PERDURE_API_KEY": ADMIN_KEY,
        "PERDURE_TEMPORAL_ADDRESS": temporal.address,
        "PERDURE_DATABASE_URL": database_url or "",
    }
    with ScriptedModel(respond) as model:
        with Dev(APP, data, **environment, **model.environment) as old:
            credentials = make_credentials(old)
            leave_knowledge(old)
            runs = leave_waiting_work(old, credentials["dana"])
            runs |= leave_running_work(old)
        assert [call["package"] for call in calls_with(data, "wire")] == [str(release / "perdure")]
        assert (data / "perdure.db").exists() == (request.param == "sqlite")
        (data / "app" / "upgraded").touch()
        with start(APP, model, data_dir=data, database_url=database_url, api_key=ADMIN_KEY) as api:
            yield Upgraded(api, model, data, release, runs, credentials)


def test_a_waiting_review_is_decided_with_an_old_key(upgraded):
    run = upgraded.runs["review"]
    (review,) = upgraded.api.reviews(run)
    assert review["values"] == {"amount": 40}
    approve(upgraded.api, review, upgraded.credentials["dana"])
    assert upgraded.finished(run)["output"] == 40
    assert upgraded.calls("review", "amount") == [("today", 40)]


def test_a_models_call_that_waited_for_approval_runs_and_its_turn_ends(upgraded):
    turn = upgraded.runs["refund"]
    (review,) = upgraded.api.reviews(turn)
    approve(upgraded.api, review, upgraded.credentials["dana"])
    assert upgraded.finished(turn)["reply"]["content"] == "Refunded 120."
    assert upgraded.calls("refund", "amount") == [("today", 120)]


def test_an_edit_and_the_first_of_two_approvals_still_count(upgraded):
    run = upgraded.runs["two approvals"]
    (review,) = upgraded.api.reviews(run)
    assert review["values"] == {"amount": 790}
    decided = approve(upgraded.api, review, upgraded.credentials["omar"])
    assert decided["status"] == "approved"
    assert [decision["by"] for decision in decided["decisions"]] == ["dana", "omar"]
    assert upgraded.finished(run)["output"] == 790
    assert upgraded.calls("two approvals", "amount") == [("today", 790)]


def test_an_open_form_keeps_its_answers_and_its_approval(upgraded):
    turn = upgraded.api.say("form", "2027-03-04")
    assert turn["status"] == "completed", turn
    assert turn["reply"]["content"] == "Paid 250 to 4417 on 2027-03-04."
    assert upgraded.calls("form", "amount") == [("today", 250)]


def test_a_background_flow_reports_to_its_conversation(upgraded):
    def notices():
        return [message["content"] for message in transcript(upgraded.api, "background") if message["type"] == "notice"]

    assert notices() == []
    (review,) = upgraded.api.get("/v1/reviews", conversation_id="background")["data"]
    approve(upgraded.api, review, upgraded.credentials["dana"])
    assert until(notices) == ["Your claim of 75 is paid."]
    assert upgraded.calls("background", "amount") == [("today", 75)]


def test_an_old_key_keeps_its_limits(upgraded):
    http = upgraded.api.http
    omar = upgraded.credentials["omar"]
    assert [review["queue"] for review in http.get("/v1/reviews", headers=omar).json()["data"]] == ["directors"]
    assert http.post("/v1/keys", json={"scopes": ["chat"]}, headers=omar).status_code == 403


def test_an_old_token_resumes_its_users_conversation_and_no_other(upgraded):
    http = upgraded.api.http
    ann = upgraded.credentials["ann"]
    turn = http.post("/v1/conversations/ann/messages", json={"content": "What do I drink?"}, headers=ann).json()
    assert turn["reply"]["content"] == "Noted."
    prompt = str(upgraded.model.requests[-1]["messages"])
    assert "My parcel is blue." in prompt
    assert "green tea" in prompt
    assert http.get("/v1/conversations/form/messages", headers=ann).status_code == 404


def test_documents_are_found_and_keep_their_owners(upgraded):
    def search(query, **fields):
        found = upgraded.api.post("/v1/rag/search", query=query, min_confidence=0, **fields)
        return [result["content"] for result in found["results"]]

    returns, hours, locker = (document["text"] for document in DOCUMENTS)
    assert search("How long do I have to send footwear back?") == [returns, hours]
    assert search("locker code", user="ann")[0] == locker
    assert locker not in search("locker code", user="bob")


def test_memory_is_recalled_by_meaning_and_keeps_its_history(upgraded):
    found = upgraded.api.post("/v1/memory/preference_v1/search", user="ann", query="favourite beverage")["data"]
    assert [record["data"]["value"] for record in found] == ["green tea", "window"]
    history = upgraded.api.get(f"/v1/memory/preference_v1/{found[0]['id']}/history")["data"]
    assert sorted(record["data"]["value"] for record in history) == ["coffee", "green tea"]


def test_a_killed_idempotent_step_runs_again_under_the_same_key(upgraded):
    assert upgraded.finished(upgraded.runs["reserve"])["output"] == "seat 14C"
    calls = upgraded.calls("reserve", "key")
    first_key = calls[0][1]
    assert calls == [("release", first_key), ("today", first_key)]


def test_a_killed_once_step_goes_to_a_person_and_is_not_repeated(upgraded):
    run = upgraded.runs["wire"]
    (review,) = until(lambda: upgraded.api.reviews(run), 60)
    assert review["kind"] == "outcome_unknown"
    upgraded.api.decide(review, "done", result="confirmed by the bank")
    assert upgraded.finished(run)["output"] == "confirmed by the bank"
    assert [code for code, _ in upgraded.calls("wire", "key")] == ["release"]


def test_a_timer_fires_unprompted_and_no_earlier_step_is_repeated(upgraded):
    # Reading the run could wake it, so this watches the tool's log.
    (after,) = until(lambda: calls_with(upgraded.data, "after timer"), 60)
    (before,) = calls_with(upgraded.data, "before timer")
    assert after["at"] - before["at"] >= TIMER_SECONDS
    assert upgraded.finished(upgraded.runs["timer"])["output"] == 100
    assert upgraded.calls("before timer", "amount") == [("release", 10)]
    assert upgraded.calls("after timer", "amount") == [("today", 90)]
