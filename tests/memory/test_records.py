import shutil
import time

import pytest

from perdure.memory.records import Origin
from perdure.rag.ingest.library import MEMORY
from perdure.store.memory import memories
from perdure.store.memory.memories import Holder
from perdure.testing import Call, until
from tests.support import RECALL, WEAVIATE_URL, fresh, key, needs_weaviate, perdure, results_in, token

YAML = (RECALL / "app.yaml").read_text()


def prefer(app, user, topic, value):
    return app.post("/v1/memory/preference_v1", user=user, data={"topic": topic, "value": value})


def recall(app, schema="preference_v1", headers=None, **body):
    reply = app.http.post(f"/v1/memory/{schema}/search", json=body, headers=headers)
    return [record["data"] for record in reply.raise_for_status().json()["data"]]


def values(app, user, **body):
    return [data["value"] for data in recall(app, user=user, **body)]


def told(request):
    """The instructions, and what Perdure added to the user's last message."""
    asked = next(message for message in reversed(request["messages"]) if message["role"] == "user")
    return request["messages"][0]["content"] + asked["content"].partition("<turn_data>")[2]


def test_recall_is_by_meaning_and_filter_and_sees_a_write_at_once(app):
    user = fresh()
    prefer(app, user, "drink", "green tea"), prefer(app, user, "seat", "by the window")
    assert values(app, user, query="where to sit on the plane") == ["by the window", "green tea"]
    prefer(app, user, "flying", "the aisle on an aeroplane")
    assert values(app, user, query="where to sit on the plane", top_k=1) == ["the aisle on an aeroplane"]
    assert values(app, user, query="plane", filter={"topic": ["drink", "food"]}) == ["green tea"]
    assert values(app, user, filter={"topic": "seat"}) == ["by the window"]


def test_a_newer_fact_supersedes_the_older_and_the_history_keeps_both(app, model):
    user = fresh()
    old, new = prefer(app, user, "Drink", "coffee"), prefer(app, user, " drink", "tea")
    assert old["id"] == new["id"] and values(app, user, query="coffee") == ["tea"]
    model.script("Hello.", "Hello.")
    app.say(fresh(), "What should I order?", user=user)
    assert '"tea"' in told(model.requests[-1]) and "coffee" not in told(model.requests[-1])
    app.run("greeter", user=user)
    assert told(model.requests[-1]) == "They like tea. Greet them."
    path = f"/v1/memory/preference_v1/{new['id']}"
    app.http.delete(path).raise_for_status()
    assert values(app, user, query="tea") == []
    assert [(s["data"]["value"], s["source"]["kind"]) for s in app.get(f"{path}/history")["data"]] == [
        ("tea", "api"),
        ("coffee", "api"),
    ]


@pytest.mark.parametrize(
    ("schema", "body", "field"),
    [
        ("preference_v1", {"user": "u", "data": {"topic": "a", "value": 3}}, "data.value"),
        ("preference_v1", {"data": {"topic": "a", "value": "b"}}, "user"),
        ("preference_v2", {"user": "u", "data": {"about": "pets", "likes": "unicorns"}}, "data.likes"),
        ("fact_v1", {"data": {"text": "big", "size": 100}}, "data.size"),
        ("fact_v1", {"data": {"text": "x" * 70_000}}, "data"),
        ("habit_v1", {"role": "helper", "data": {"how": "no key"}}, "data.name"),
        ("habit_v1", {"role": "nobody", "data": {"name": "a"}}, "role"),
        ("fact_v1/search", {"filter": {"text": "a"}}, "filter.text"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_field(app, schema, body, field):
    reply = app.http.post(f"/v1/memory/{schema}", json=body)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)
    assert recall(app, "preference_v2", user="u") == []


def test_models_tools_and_flows_write_and_each_record_says_which(app, model):
    user, text = fresh(), f"The warehouse {fresh()} closes at noon"
    made_up = Call("remember_preference", about="pets", likes="unicorns")
    model.script(
        made_up,
        Call("remember_preference", about="pets", likes="cats"),
        Call("note_preference", topic="a", value="b"),
        "Done.",
    )
    turn = app.say(fresh(), "I like cats", user=user)
    refused, _, noted = results_in(model.requests[-1])
    assert "likes" in refused["error"]["message"] and noted["data"] == [{"topic": "a", "value": "b"}]
    sources = [record["source"] for record in app.get("/v1/memory", user=user)["data"]]
    assert [(source["kind"], source["run_id"]) for source in sources] == [("tool", turn["id"]), ("model", turn["id"])]
    assert app.run("note", {"text": text, "size": 1})["output"] == text
    assert app.run("note", {"text": "no", "size": 500})["error"]["errors"][0]["field"] == "size"


def test_nothing_crosses_users_tenants_or_levels(app, model):
    user, stranger = fresh(), key(app, "admin", tenant=fresh())
    prefer(app, user, "drink", "mango lassi")
    (
        app.post("/v1/memory/fact_v1", data={"text": "ours"}),
        app.post("/v1/memory/secret_v1", user=user, data={"text": "s"}),
    )
    assert values(app, fresh(), query="mango") == values(app, user, query="mango", headers=stranger) == []
    assert recall(app, "fact_v1", stranger, query="ours") == []
    model.script("Hi.", "Hi.")
    app.say(fresh(), "mango lassi?", user=fresh()), app.say(fresh(), "mango lassi?")
    assert all("mango" not in told(request) for request in model.requests)
    low = key(app, "chat", permission_level=2)
    assert [r["schema"] for r in app.http.get("/v1/memory", params={"user": user}, headers=low).json()["data"]] == [
        "preference_v1"
    ]
    for headers, schema in ((low, "secret_v1"), (low, "fact_v1"), (token(app, user), "passing_v1")):
        assert (
            app.http.post(
                f"/v1/memory/{schema}", json={"user": user, "data": {"text": "x"}}, headers=headers
            ).status_code
            == 403
        )


def test_a_record_expires_and_a_resent_write_is_one_record(app):
    body = {"user": (user := fresh()), "data": {"text": "soon gone"}}
    for _ in range(2):
        app.http.post("/v1/memory/passing_v1", json=body, headers={"Idempotency-Key": user}).raise_for_status()
    assert len(recall(app, "passing_v1", user=user, query="gone")) == 1
    time.sleep(1.05)
    assert (
        recall(app, "passing_v1", user=user, query="gone") == app.get("/v1/memory", user=user, past=True)["data"] == []
    )


def test_records_migrate_and_a_schema_in_use_cannot_change(app):
    headers = key(app, "admin", tenant=fresh())
    for topic, value in (("drink", "tea"), ("pets", "unicorns"), ("seat", "aisle")):
        app.http.post(
            "/v1/memory/preference_v1", json={"user": "u", "data": {"topic": topic, "value": value}}, headers=headers
        )
    app.http.post(
        "/v1/memory/preference_v2", json={"user": "u", "data": {"about": "seat", "likes": "window"}}, headers=headers
    )
    server = ("--url", app.stack.url, "--key", headers["Authorization"].split()[1])
    trial = perdure("migrate", "preference_v2", "--dry-run", *server)
    assert trial.returncode == 1 and "likes: Value error, is not on offer" in trial.stdout
    assert len(recall(app, "preference_v2", headers, user="u")) == 1
    for _ in range(2):
        assert app.http.post("/v1/memory/preference_v2/migrate", headers=headers).json()["failed"] == 1
    assert sorted(data["likes"] for data in recall(app, "preference_v2", headers, user="u")) == ["tea", "window"]
    assert len(values(app, "u", headers=headers)) == 3
    edited = app.http.post(
        "/v1/versions", json={"files": {"app.yaml": YAML.replace("key: [topic]", "key: [value]")}}, headers=headers
    )
    assert edited.status_code == 422 and "has records" in edited.text


def test_snapshots_are_compared_restored_and_begun_from(app, model):
    user, name = fresh(), fresh()
    model.respond = lambda request: "Yes."
    prefer(app, user, "drink", "tea"), app.say(name, "Order C4242, please", user=user)
    snapshot = app.post("/v1/snapshots", conversation_id=name, name="before")
    assert app.http.post("/v1/snapshots", json={"user": user, "name": "before"}).status_code == 409
    prefer(app, user, "drink", "coffee"), prefer(app, user, "seat", "aisle")
    changes = app.get(f"/v1/snapshots/{snapshot['id']}/diff")["data"]
    assert [(c["before"] and c["before"]["value"], c["after"]["value"]) for c in changes] == [
        ("tea", "coffee"),
        (None, "aisle"),
    ]

    app.say(branch := fresh(), "Hello", user=user, snapshot=snapshot["id"])
    assert (
        "tea" in told(model.requests[-1])
        and "C4242" in told(model.requests[-1])
        and "coffee" not in told(model.requests[-1])
    )
    model.script(Call("note_preference", topic="food", value="rice"))
    app.say(branch, "I like rice")
    assert "tea" in told(model.requests[-1]) and "rice" in told(model.requests[-1])
    theirs = {"content": "Hello", "user": fresh(), "snapshot": snapshot["id"]}
    assert app.http.post(f"/v1/conversations/{fresh()}/messages", json=theirs).status_code == 422

    app.post(f"/v1/snapshots/{snapshot['id']}/restore")
    assert values(app, user, query="drink") == ["tea"] and len(app.get("/v1/memory", user=user, past=True)["data"]) == 5
    assert [found["name"] for found in app.get("/v1/snapshots", user=user)["data"]] == ["before"]
    assert (
        "coffee"
        in app.http.get("/console/memory", params={"user": user, "past": True, "snapshot": snapshot["id"]}).text
    )
    assert "coffee" in app.http.get(f"/console/memory/preference_v1/{changes[0]['id']}").text


def test_a_role_begins_from_another_roles_snapshot(app):
    app.post("/v1/memory/habit_v1", role="judge", data={"name": "tone", "how": "dry"})
    app.post(f"/v1/snapshots/{app.post('/v1/snapshots', role='judge', name='s')['id']}/restore", role="greeter")
    app.post("/v1/memory/habit_v1", role="greeter", data={"name": "tone", "how": "warm"})
    assert [[d["how"] for d in recall(app, "habit_v1", role=role)] for role in ("judge", "greeter")] == [
        ["dry"],
        ["warm"],
    ]


def test_erasing_a_user_takes_their_records_history_and_snapshots(app):
    user, text = fresh(), f"A fact of {fresh()}"
    record = prefer(app, user, "drink", "tea")
    app.post("/v1/snapshots", user=user, name="s"), app.run("note", {"text": text, "size": 1}, user=user)
    assert values(app, user, query="tea") and recall(app, "fact_v1", query=text)[0]["text"] == text
    assert app.http.delete(f"/v1/users/{user}?wait=true").json() == {"status": "erased"}
    assert values(app, user, query="tea") == app.get("/v1/snapshots", user=user)["data"] == []
    assert text not in str(recall(app, "fact_v1", query=text))
    assert app.http.get(f"/v1/memory/preference_v1/{record['id']}/history").status_code == 404


@pytest.mark.parametrize("url", [None, pytest.param(WEAVIATE_URL, marks=needs_weaviate)], ids=["embedded", "weaviate"])
def test_a_large_memory_moves_to_the_index_which_is_rebuilt_from_the_store(start, tmp_path, monkeypatch, url):
    monkeypatch.setattr("perdure.memory.index.GATHERED", 20)
    with start(shutil.copytree(RECALL, tmp_path / "app"), weaviate_url=url) as app:
        services, holder = app.stack.services, Holder("default", "tenant")
        first = app.post("/v1/memory/fact_v1", user="u", data={"text": "Penguins cannot fly", "kind": "bird"})
        gone = app.post("/v1/memory/fact_v1", data={"text": "Penguins swim well", "kind": "bird"})
        for number in range(60):
            draft = services.memory.draft(
                services.current,
                Origin(str(number), "default", None, {}),
                holder.id,
                "fact_v1",
                {"text": f"Invoice {number} was paid", "kind": "money"},
            )
            app.wait(services.memory.write(holder, draft))
        until(lambda: app.wait(services.db.read(memories.state, holder.id)).indexed_to > 20)
        app.http.delete(f"/v1/memory/fact_v1/{gone['id']}")
        index = app.wait(services.knowledge.library.index(app.wait(services.knowledge.library.active()), MEMORY))

        def birds():
            return recall(app, "fact_v1", query="flightless penguins", filter={"kind": "bird"})

        assert birds() == recall(app, "fact_v1", query="flightless penguins", top_k=1) == [first["data"]]

        async def every_id():
            return [id async for ids in index.ids("default") for id in ids]

        app.wait(index.delete("default", app.wait(every_id())))
        assert birds() == []
        assert app.wait(services.memory.index.check()) >= 20 and birds() == [first["data"]]
        before = len(app.wait(every_id()))
        app.http.delete("/v1/users/u?wait=true").raise_for_status()
        assert len(app.wait(every_id())) < before
        app.wait(index.drop())
