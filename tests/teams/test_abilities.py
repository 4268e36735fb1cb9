import json
import shutil

import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import Call, until
from perdure.testing.harness import Api
from tests.support import TEAM, calling, cast, fresh, results_in, token, upload, write_app


def results(run):
    return json.loads(run["output"]["content"].removesuffix(" inner outer"))


def put(team, name, path, data, **options):
    return team.http.post(
        f"/v1/conversations/{name}/files", files={"file": ("f", data)}, data={"path": path, "user": "u"}, **options
    )


def test_middleware_wraps_in_order_and_a_failing_hook_fails_closed(team, model):
    cast(model, guarded=calling([Call("note", text=text) for text in ("a", "forbidden", "crash")]))
    noted, blocked, crashed = results(run := team.run("guarded"))
    assert model.requests[0]["messages"][0]["content"].endswith("outer inner") and run["output"]["content"].endswith(
        "inner outer"
    )
    assert (noted["data"], blocked["error"]["code"], crashed["error"]["code"]) == (
        "noted a inner outer",
        "blocked",
        "middleware_failed",
    )
    assert "do not call it again" in crashed["error"]["message"] and "secret" not in str(crashed)


def test_the_model_sees_no_personal_data_and_tools_get_the_real_values(team, model):
    private = [
        "ann.lee@example.com",
        "+44 20 7946 0958",
        "4111 1111 1111 1111",
        "11010519491231002X",
        "13812345678",
        "078-05-1120",
    ]
    cast(model, guarded=calling(Call("note", text="[EMAIL_1]"), "I wrote to [EMAIL_1]."))
    run = team.run("guarded", {"text": "Order A1001 of 2027-01-02, $1,200.50.\n" + "\n手机".join(private)})
    assert run["output"]["content"].startswith("I wrote to ann.lee@example.com.")
    sent = json.dumps(model.requests, ensure_ascii=False)
    assert [value for value in private if value in sent] == [] and "Order A1001 of 2027-01-02, $1,200.50." in sent
    assert results_in(model.requests[1])[0]["data"].startswith("noted [EMAIL_1]")
    assert team.get("/v1/decisions", run_id=run["id"], kind="tool")["data"][0]["input"] == {"text": private[0]}


def test_a_role_only_reads_until_its_plan_is_approved_and_then_shows_progress(team, model):
    early, plan = [Call("whoami"), Call("note", text="early")], Call("propose_plan", steps=["Note it", "Tell all"])
    cast(model, planner=calling(early, plan, [Call("note", text="late"), Call("update_plan", step=1, status="done")]))
    run = team.run("planner", user="u")
    team.decide(team.reviews(run)[0], "approve", edits={"steps": ["Note it", "Tell no one"]})
    run = team.settled(run)
    assert [result["status"] for result in results(run)] == ["success", "denied", "success", "success", "success"]
    assert run["plans"][0]["steps"] == [
        {"text": "Note it", "status": "done"},
        {"text": "Tell no one", "status": "ahead"},
    ]
    assert "Tell no one" in team.http.get(f"/console/runs/{run['id']}").text
    team.decide(team.reviews(run := team.run("planner", user="u"))[0], "reject")
    assert [result["status"] for result in results(team.settled(run))][2:] == ["rejected", "denied", "denied"]


def test_a_workspace_keeps_bytes_to_its_conversation_within_its_quota(team, model):
    name, data = fresh(), bytes(range(256)) * 100
    url = put(team, name, "in/数据.bin", data).json()["url"]
    fetched = team.http.get(url, headers={"Authorization": ""})
    assert fetched.content == data and fetched.headers["content-disposition"].startswith("attachment")
    id, until_, _ = url.split("/")[-2].split(".")
    assert team.http.get(url.replace(until_, str(int(until_) + 1))).status_code == 401
    for path in ("../x", "/etc/x", "a/../../x", "a\\b", "in", "in/数据.bin/x"):
        assert put(team, name, path, b"x").status_code == 422, path
    assert put(team, name, "big", b"x" * 1_000_000).status_code == 413
    assert team.http.get(f"/v1/conversations/{name}/files", headers=token(team, "other")).status_code == 404

    moves = [
        Call("workspace_read", path="notes.txt"),
        Call("workspace_write", path="../out", text="x"),
        Call("workspace_list"),
    ]
    cast(model, lead=calling(Call("ask_clerk", task="look")), clerk=calling(moves))
    team.say(name, [{"type": "file", "file": upload(team, b"x" * 10_001, "u", "notes.txt")}])
    read, escape, listed = results_in(model.requests[-2])
    assert "0 to 10000 of 10001" in read["data"]["cut"] and escape["status"] == "error"
    assert [file["path"] for file in listed["data"]] == ["in/数据.bin", "notes.txt"]

    fork = team.post(f"/v1/conversations/{name}/fork")["id"]
    team.http.delete(f"/v1/conversations/{name}?wait=true").raise_for_status()
    assert team.http.get(url).content == data
    team.http.delete(f"/v1/conversations/{fork}?wait=true").raise_for_status()
    assert team.http.get(url).status_code == 404 and not (team.stack.services.settings.data_dir / "files" / id).exists()


def test_a_skill_is_loaded_on_demand_and_an_approved_one_serves_its_tenant(team, model):
    ours = Api(team.stack.url, team.post("/v1/keys", scopes=["admin"], tenant=fresh())["key"])
    skill = {"name": "say-hello", "description": "How to greet.", "instructions": "Wave."}
    loads = [Call("load_skill", name="refunds"), Call("load_skill", name="refunds", file="references/rates.md")]
    cast(model, coder=calling([*loads, Call("propose_skill", **skill)]))
    assert results(ours.run("coder"))[1]["data"] == "Ten percent.\n"
    assert "refunds: How to work" in (first := model.requests[0]["messages"][0]["content"]) and "rates.md" not in first

    def proposed():
        return until(lambda: ours.get("/v1/reviews", status="open", queue="proposals")["data"])[0]

    assert ours.decide(proposed(), "defer")["status"] == "open" and "Deferred" in ours.http.get("/console/skills").text
    for version, decision in ((1, "approve"), (1, "reject"), (2, "approve")):
        ours.decide(
            review := proposed(), decision, **({"edits": {"instructions": "Bow."}} if decision == "approve" else {})
        )
        ours.settled({"id": review["run_id"]})
        assert [(s["version"], s["instructions"]) for s in ours.get("/v1/skills")["data"]][1:] == [(version, "Bow.")]
        ours.run("coder", user=fresh())
        assert "say-hello: How to greet." in model.requests[-1]["messages"][0]["content"]
    assert [found["name"] for found in team.get("/v1/skills")["data"]] == ["refunds"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ufeff---\r\nname: refunds\r\ndescription: >\r\n  Folded\r\n---\r\nBody", None),
        ("No front matter", "no front matter"),
        ("---\nname: Refunds\ndescription: d\n---\n", "be its folder's"),
        ("---\nname: refunds\n---\n", "needs a description"),
        ("---\nname: refunds\ndescription: Use when: asked\n---\n", "Put quotes"),
    ],
)
def test_a_skill_is_read_as_people_save_it(tmp_path, text, message):
    app = write_app(shutil.copytree(TEAM, tmp_path / "app"), None, **{"skills/refunds/SKILL.md": text})
    if message is None:
        assert load_app(app).version.skills["refunds"].description == "Folded"
    else:
        with pytest.raises(BadApp, match=message):
            load_app(app)
