"""Indexing, searching, citing and classifying through HTTP, on the real English models."""

import shutil

import pytest

from perdure.testing import Call
from tests.support import WEAVIATE_GRPC_URL, WEAVIATE_URL, fresh, needs_weaviate, results_in, write_app

APP = """
name: library
language: en
chat: main
intents:
  topics:
    examples:
      delivery: [Where is my parcel?, When will my order arrive?, Track my package]
      refund: [I want my money back, Please refund this order, How do I get a refund?]
roles:
  helper: {knowledge_scope: "^/kb/(help/|faq.md$)", tools: [search_knowledge]}
  blind: {tools: [search_knowledge]}
flows:
  main:
    nodes:
      search: {retrieve: "{{ input.content }}", as: helper, top_k: 2}
      answer: {role: helper, with: {passages: "{{ search.results }}"}}
    edges: [{from: input, to: search}, {from: search, to: answer}]
"""
FILES = {
    "knowledge/help/returns.md": "# Returns\n## Window\nReturn items within 30 days.\n## Postage\nLabels cost $4.",
    "knowledge/faq.md": "We open at nine, and close at five.".encode("utf-16"),
    "knowledge/faq.md-staff.md": "Staff may return items within 90 days.",
    "knowledge/.hidden.md": "Return items whenever.",
    "knowledge/broken.pdf": b"%PDF-",
}
WEAVIATE = {"weaviate_url": WEAVIATE_URL, "weaviate_grpc_url": WEAVIATE_GRPC_URL}


@pytest.fixture(
    scope="module",
    params=[pytest.param({}, id="embedded"), pytest.param(WEAVIATE, id="weaviate", marks=needs_weaviate)],
)
def app(request, start, tmp_path_factory):
    with start(write_app(tmp_path_factory.mktemp("library"), APP, **FILES), **request.param) as served:
        yield served


def sources(app, query, **fields):
    return [result["metadata"]["source"] for result in app.post("/v1/rag/search", query=query, **fields)["results"]]


def index(app, *documents):
    return [outcome["status"] for outcome in app.post("/v1/rag/index?wait=true", documents=documents)["data"]]


def test_search_finds_by_meaning_and_knows_when_nothing_fits(app):
    found = app.post("/v1/rag/search", query="How long do I have to return items?", role="helper", topK=2)
    best = found["results"][0]
    assert (best["content"], best["metadata"]["heading"]) == ("Return items within 30 days.", "Returns > Window")
    assert len(found["results"]) == 2 and best["confidence"] > 0.5 and all(found["debug"].values())
    assert sources(app, "business hours", top_k=1) == ["/kb/faq.md"]
    assert all(result["confidence"] < 0.01 for result in app.post("/v1/rag/search", query="zebra migration")["results"])
    assert "/kb/.hidden.md" not in sources(app, "Return items whenever.", top_k=100)


def test_an_answer_cites_what_it_marks_and_nothing_that_was_not_retrieved(app, model):
    model.script("Within 30 days [1][7].", "Within 30 days.")
    (citation,) = app.say(fresh(), "How long do I have to return items?")["reply"]["citations"]
    assert (citation["number"], citation["source"], citation["cited"]) == (1, "/kb/help/returns.md", True)
    assert '"number":1,"source":"/kb/help/returns.md"' in model.requests[0]["messages"][0]["content"]
    assert [c["cited"] for c in app.say(fresh(), "How long to return items?")["reply"]["citations"]] == [False, False]


def test_a_role_searches_only_its_scope_and_with_none_finds_nothing(app, model):
    index(app, {"path": "/kb/private/staff.md", "text": "Staff may return items within 90 days."})
    model.script(Call("search_knowledge", query="When do you open?"), "At nine [1].")
    assert app.run("helper")["reply"]["citations"][0]["source"] == "/kb/faq.md"
    assert "/kb/private/staff.md" not in sources(app, "staff return items 90 days", role="helper", top_k=100)
    assert "/kb/private/staff.md" in sources(app, "staff return items 90 days")
    model.script(Call("search_knowledge", query="When do you open?"), "No idea.")
    app.run("blind")
    assert results_in(model.requests[1]) == [{"status": "success", "data": []}]


def test_owners_and_tenants_keep_their_documents(app, model):
    index(app, {"path": "/kb/help/mine.md", "text": "My locker code is 5150.", "owner": "u1"})
    model.respond = lambda request: "ok"
    for user in ("u1", "u2", None):
        app.say(fresh(), "What is my locker code?", user=user)
    assert ["5150" in str(request) for request in model.requests] == [True, False, False]
    assert "/kb/help/mine.md" not in sources(app, "locker code")
    other = {"Authorization": f"Bearer {app.post('/v1/keys', tenant='商店', scopes=['search'])['key']}"}
    assert (
        app.http.post("/v1/rag/search", json={"query": "locker", "user": "u1"}, headers=other).json()["results"] == []
    )


def test_replacing_and_deleting_leave_only_current_text(app):
    long = "\n\n".join(f"## Part {n}\n\nThe walrus is in room {n}." for n in range(5))
    assert index(app, {"path": "/a", "text": long}, {"path": "/a/b", "text": long}, {"path": "/e", "text": " "}) == [
        "indexed",
        "indexed",
        "failed",
    ]
    assert index(app, {"path": "/a", "text": "The walrus left."}, {"path": "/a/b", "text": long}) == [
        "indexed",
        "unchanged",
    ]
    assert sorted(sources(app, "walrus", top_k=6)) == ["/a"] + ["/a/b"] * 5
    assert app.http.delete("/v1/rag/documents", params={"path": "/a"}).status_code == 200
    found = sources(app, "walrus", top_k=100)
    assert (found.count("/a"), found.count("/a/b")) == (0, 5)
    assert app.http.delete("/v1/rag/documents", params={"path": "/a"}).status_code == 404


def test_a_file_is_indexed_by_a_job_and_long_text_is_read_to_its_end(app):
    text = "Nothing much happens in this sentence. " * 300 + "The armadillo is called Pebble."
    job = app.http.post("/v1/rag/index?wait=true", files={"file": ("a.txt", text)}, data={"path": "/long"}).json()
    assert app.get(f"/v1/rag/jobs/{job['id']}")["data"][0]["chunks"] > 5
    assert app.post("/v1/rag/search", query="the armadillo's name")["results"][0]["content"].endswith("Pebble.")


def test_intents_and_what_is_out_of_scope(app):
    texts = ["my package has not come", "give me a refund", "Who won the football last night?", ""]
    found = app.post("/v1/intents/topics/classify", texts=texts)["data"]
    assert [item["intent"] for item in found] == ["delivery", "refund", None, None]


def test_the_index_follows_the_folder_and_is_refilled_from_the_store(start, tmp_path):
    folder, data = write_app(tmp_path / "app", APP, **FILES), tmp_path / "data"
    with start(folder, data_dir=data) as app:
        index(app, {"path": "/kb/uploaded.md", "text": "The walrus sleeps."})
    (folder / "knowledge" / "faq.md").unlink()
    shutil.rmtree(data / "index")
    with start(folder, data_dir=data) as app:
        found = set(sources(app, "anything", top_k=100))
    assert found == {"/kb/uploaded.md", "/kb/help/returns.md", "/kb/faq.md-staff.md"}
