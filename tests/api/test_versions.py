import pytest

from perdure.testing import until
from tests.support import fresh, perdure, write_app

TOOLS = '''
from perdure import tool

@tool
def pay(amount: int) -> int:
    """Pays."""
    return amount
'''


def yaml(word):
    return f"""name: changing
chat: talk
flows:
  talk:
    nodes: {{say: {{reply: {word}}}}}
    edges: [{{from: input, to: say}}]
  job:
    nodes: {{check: {{review: leads}}, paid: {{tool: pay, with: {{amount: 5}}}}, say: {{reply: {word}}}}}
    edges: [{{from: input, to: check}}, {{from: check, to: paid}}, {{from: paid, to: say}}]
"""


@pytest.fixture
def app(start, tmp_path):
    with start(write_app(tmp_path / "app", yaml("one"), TOOLS), data_dir=tmp_path / "data") as served:
        yield served


def publish(app, word, **fields):
    return app.post("/v1/versions", files={"app.yaml": yaml(word)}, **fields)


def said(app, name=None):
    return app.say(name or fresh(), "hi")["reply"]["content"]


def test_a_run_begun_before_an_edit_ends_on_its_own_version_and_rollbacks_keep_going_back(app):
    run = app.run("job")
    second, third = publish(app, "two"), publish(app, "three")
    assert said(app) == "three"
    app.decide(app.reviews(run)[0], "approve")
    assert app.settled(run)["reply"]["content"] == "one"
    other = {"Authorization": f"Bearer {app.post('/v1/keys', tenant='other', scopes=['admin'])['key']}"}
    assert (
        app.http.post("/v1/conversations/c/messages", json={"content": "hi"}, headers=other).json()["reply"]["content"]
        == "one"
    )
    assert app.http.post(f"/v1/versions/{third['id']}/release", headers=other).status_code == 404
    assert [v["id"] for v in app.get("/v1/versions")["data"]] == [third["id"], second["id"], run["version"]]
    assert [app.post("/v1/versions/rollback") and said(app) for _ in range(2)] == ["two", "one"]
    assert app.http.post("/v1/versions/rollback").status_code == 409
    assert app.post(f"/v1/versions/{third['id']}/release") and said(app) == "three"


def test_a_canary_is_sticky_and_has_its_own_figures(app):
    canary, names = publish(app, "two", percent=30), [f"c{number}" for number in range(40)]
    first = [said(app, name) for name in names]
    assert first == [said(app, name) for name in names] and 3 <= first.count("two") <= 22
    figures = {version["status"]: version for version in app.get("/v1/versions")["data"]}
    assert figures["canary"]["runs"] == {"completed": 2 * first.count("two")} and figures["canary"]["mean_ms"] > 0
    assert (figures["current"]["percent"], figures["current"]["runs"]) == (70, {"completed": 2 * first.count("one")})
    app.post(f"/v1/versions/{canary['id']}/release", percent=60)
    assert all(said(app, name) == "two" for name, word in zip(names, first, strict=True) if word == "two")
    app.post("/v1/versions/rollback")
    assert {said(app, name) for name in names} == {"one"}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"app.yaml": yaml("two").replace("tool: pay", "tool: spend")}, "app.yaml:8: Unknown tool 'spend'"),
        ({"app.yaml": yaml("two") + "models: {default: {base_url: 'http://127.0.0.1:1'}}"}, "only in the app folder"),
        ({"app.yaml": yaml("two") + f"roles: {{r: {{instructions_file: '{__file__}'}}}}"}, "inside the app's folder"),
        ({"app.yaml": yaml("two"), "../x": ""}, "files"),
        ({}, "no app.yaml"),
    ],
)
def test_a_bad_edit_is_refused_and_the_old_version_serves(app, files, words):
    refused = app.http.post("/v1/versions", json={"files": files})
    assert refused.status_code == 422 and words in refused.json()["detail"]
    assert said(app) == "one"


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        ("", "gone"),
        (TOOLS.replace("amount: int", "amount: float"), "changed"),
        (TOOLS.replace("int)", "int, note: str = '')"), None),
    ],
    ids=["gone", "changed", "extended"],
)
def test_a_run_whose_tool_has_gone_or_changed_is_reported_and_asks_a_person(start, tmp_path, tools, problem):
    folder, data = write_app(tmp_path / "app", yaml("one"), TOOLS), tmp_path / "data"
    edited = yaml("two") if tools else yaml("two").partition("  job:")[0]
    with start(folder, data_dir=data) as app:
        run = app.run("job")
    with start(write_app(folder, edited, tools), data_dir=data) as app:
        stranded = app.post("/v1/versions", files={"app.yaml": edited})["stranded"]
        assert stranded == ([{"run_id": run["id"], "tool": "pay", "problem": problem}] if problem else [])
        app.decide(app.reviews(run)[0], "approve")
        asked = app.reviews(app.settled(run))
        assert [review["kind"] for review in asked] == (["tool_changed"] if problem else [])
        assert app.http.post("/v1/versions/rollback").status_code == (409 if problem else 200)
    with start(write_app(folder, yaml("three"), tools or TOOLS), data_dir=data) as app:
        for review in asked:
            app.decide(review, "retry")
        assert until(lambda: app.settled(run)["reply"])["content"] == "one"


def test_the_command_line_publishes_lists_and_rolls_back(app, tmp_path):
    remote = ("--url", app.stack.url, "--key", app.stack.key)
    edited = write_app(
        tmp_path / "edit", yaml("two") + "roles: {r: {instructions_file: p/r.md}}", TOOLS, **{"p/r.md": "你好"}
    )
    assert "serves 100%" in perdure("publish", edited, *remote).stdout and said(app) == "two"
    assert "1 completed" in perdure("versions", *remote).stdout
    assert perdure("rollback", *remote).returncode == 0 and said(app) == "one"
