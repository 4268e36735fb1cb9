import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.testing import Call, Say, until, user_text
from tests.support import TEAM, Dev, calling, cast, fresh, key, role_asked, send_only, transcript, write_app


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def team(request, start):
    with start(
        TEAM, database_url=request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    ) as served:
        yield served


def told(turn):
    return json.loads(turn["reply"]["content"])


def letters(team, **query):
    return team.get("/v1/messages", **query)["data"][::-1]


def test_delegates_work_side_by_side_at_their_callers_level_and_on_its_bill(team, model):
    slow = Say("One two three", pause=0.2)
    cast(
        model,
        lead=calling([Call("ask_clerk", task="a"), Call("ask_chief", task="b")]),
        clerk=slow,
        chief=calling(Call("wire")),
    )
    turn = team.say(fresh(), "Go", user="u")
    clerk, chief = told(turn)
    assert clerk["data"] == "One two three" and json.loads(chief["data"])[0]["status"] == "denied"
    children = [team.get(f"/v1/runs/{letter['id']}") for letter in letters(team, run_id=turn["id"])]
    assert max(child["created_at"] for child in children) < min(child["ended_at"] for child in children)
    assert len({child["temporal_url"] for child in children}) == 2 and {child["user"] for child in children} == {"u"}
    own = sum(
        step["usage"]["input_tokens"] for step in team.get(f"/v1/runs/{turn['id']}/timeline")["steps"] if step["usage"]
    )
    assert turn["usage"]["input_tokens"] == own + sum(child["usage"]["input_tokens"] for child in children) > own
    assert "lead → clerk" in team.http.get(f"/console/runs/{turn['id']}").text
    low = team.http.get("/v1/messages", params={"run_id": turn["id"]}, headers=key(team, "audit", permission_level=2))
    assert {m["recipient"]: m["data"] for m in low.json()["data"]} == {"clerk": {"task": "a"}, "chief": None}


def test_a_delegates_approval_shows_on_the_conversation_and_resumes_it(team, model):
    cast(model, lead=calling(Call("ask_clerk", task="pay")), clerk=calling(Call("pay", amount=5)))
    turn = team.say(name := fresh(), "Go", user="u")
    (review,) = team.get("/v1/reviews", status="open", conversation_id=name)["data"]
    assert (turn["status"], review["run_id"], review["flow"]) == ("waiting", turn["id"], "clerk")
    team.decide(review, "approve")
    assert "paid 5" in team.settled(turn)["reply"]["content"] and len(model.requests) == 4


def test_cancel_reaches_a_delegate(team, model):
    cast(model, lead=calling(Call("ask_clerk", task="talk")), clerk=Say("word " * 500, pause=0.05))
    turn = send_only(team, name := fresh(), "Go")
    until(lambda: len(model.requests) == 2)
    assert team.post(f"/v1/conversations/{name}/cancel")["status"] == "cancelled"
    assert [letter["status"] for letter in letters(team, run_id=turn["id"])] == ["cancelled"]
    until(lambda: model.abandoned)


def test_a_handoff_lasts_and_hides_the_other_roles_calls(team, model):
    cast(model, lead=calling(Call("transfer_to_chief", reason="A big sum.")), chief=calling(Call("wire")))
    assert told(team.say(name := fresh(), "Wire it"))[0]["data"] == "wired"
    assert "A big sum." in model.requests[1]["messages"][1]["content"] and len(model.requests[1]["messages"]) == 2
    assert transcript(team, name)[-1]["sender"] == "chief"
    cast(model, lead="Lead again.", chief=calling(Call("transfer_to_lead", reason="Done.")))
    assert team.say(name, "Thanks")["reply"]["content"] == "Lead again."
    assert role_asked(model.requests[-2]) == "chief" and '"tool_calls"' not in json.dumps(
        model.requests[-1]["messages"][-2:]
    )
    assert not any(
        call["function"]["name"] == "wire" for m in model.requests[-1]["messages"] for call in m.get("tool_calls", ())
    )


def test_cycles_stop_at_the_hop_limit(team, model):
    ring = {f"ring_{a}": calling(Call(f"ask_ring_{b}", task="on")) for a, b in ("ab", "bc", "ca")}
    cast(model, lead=calling(Call("ask_ring_a", task="on")), **ring)
    assert "hop_limit" in team.say(name := fresh(), "Go")["reply"]["content"]
    sent = letters(team, conversation_id=name)
    assert [(m["hops"], m["status"]) for m in sent] == [*((hop, "done") for hop in range(1, 6)), (6, "dead")]
    team.post("/v1/messages", type="ping")
    dead = until(lambda: [m for m in letters(team, status="dead") if m["type"] == "ping"])
    assert [(m["hops"], m["reason"]) for m in dead] == [(6, "hop_limit")]


def test_pipelines_dialogues_and_moderated_groups(team, model):
    cast(model, writer=lambda r: f"w({user_text(r)})", critic="fine")
    assert team.run("chain", {"topic": "tea"})["output"]["content"] == 'w({"text":"fine"})'
    assert 'w({\\"topic\\":\\"tea\\"})' in model.requests[1]["messages"][-1]["content"]
    views = iter(["too long", "agreed"])
    cast(model, writer="draft", critic=lambda request: next(views))
    talk = team.run("dialogue", {"topic": "tea"})["output"]
    assert ([m["content"] for m in talk["messages"]], talk["stopped_by"]) == (
        ["draft", "too long", "draft", "agreed"],
        "until",
    )
    assert "too long" in model.requests[-2]["messages"][-1]["content"]
    choices = iter(["The critic, please.", "critic", "Done.", "Anyone"])
    cast(model, critic="hm", chair=lambda request: next(choices))
    talk = team.run("meeting")["output"]
    assert ([m["role"] for m in talk["messages"]], talk["stopped_by"]) == (["critic", "critic"], "moderator")
    failed = team.run("meeting")
    assert (failed["error"]["code"], letters(team, run_id=failed["id"])[-1]["reason"]) == (
        "no_speaker",
        "no_subscriber",
    )


def test_messages_reach_every_subscriber_or_the_dead_letters(team, model):
    calls = [
        Call("publish_message", type="refund.v2", data={"amount": 3}),
        Call("publish_message", type="ping", data={}),
    ]
    cast(model, lead=calling(calls), auditor="An internal remark.")
    sent, refused = told(team.say(name := fresh(), "Go", user="u"))
    assert (sent["data"], refused["status"]) == ({"recipients": 2}, "denied")
    until(lambda: [m["status"] for m in letters(team, conversation_id=name)] == ["done", "done"])
    assert [m["content"] for m in transcript(team, name) if m["type"] == "notice"] == ["Booked 3 from lead."]

    bad = {m["recipient"]: m for m in team.post("/v1/messages", type="refund.v2", data={"amount": "x"})["data"]}
    assert (bad["auditor"]["status"], bad["ledger"]["reason"]) == ("open", "invalid") and "amount" in bad["ledger"][
        "detail"
    ]
    assert team.http.post("/v1/messages", json={"type": "refund.v2"}, headers=key(team, "chat")).status_code == 403
    (lost,) = team.post("/v1/messages", type="refunds", data={"amount": 1})["data"]
    assert (
        lost["reason"] == "no_subscriber"
        and "Nothing subscribes to refunds" in team.http.get("/console/messages?status=dead").text
    )
    until(lambda: not letters(team, status="open"))


def test_a_paused_role_waits_and_a_message_times_out_or_is_resent(start, model, tmp_path):
    yaml = "name: p\nmessages: {timeout: 1s}\nchat: b\nroles: {a: {instructions: You are a., subscribes: [job]}, b: {instructions: You are b.}}"
    cast(model, a="Done.", b="Free.")
    with start(write_app(tmp_path, yaml)) as app:
        app.post("/v1/roles/a/pause")
        app.post("/v1/messages", type="job")
        run = app.run("a")
        assert (run["steps"][0]["waits_for"], app.say("c", "Hi")["reply"]["content"]) == ("pause", "Free.")
        assert until(lambda: letters(app, status="dead"))[0]["reason"] == "timeout"
        app.post("/v1/roles/a/resume")
        assert app.settled(run)["output"]["content"] == "Done."
        (lost,) = app.post("/v1/messages", type="job.v2")["data"]
        app.post("/v1/versions", files={"app.yaml": yaml.replace("[job]", "[job.*]")})
        assert len({app.post(f"/v1/messages/{lost['id']}/resend")["data"][0]["id"] for _ in range(2)}) == 1
        until(lambda: [m["status"] for m in letters(app)] == ["dead", "resent", "done"])
        assert sum(role_asked(request) == "a" for request in model.requests) == 2


def test_every_pattern_is_killed_midway_and_repeats_no_recorded_call(tmp_path, model):
    stuck = Say("word " * 2000, pause=0.05)
    first = {
        "delegate": Call("ask_clerk", task="a"),
        "handoff": Call("transfer_to_chief", reason="r"),
        "publish": Call("publish_message", type="refund.x", data={}),
    }

    def lead(request):
        return calling(first[user_text(request)])(request)

    def chair(request):
        return ["writer", "critic", "done"][len(json.loads(user_text(request))["said_so_far"])]

    cast(model, lead=lead, chair=chair, writer="draft", critic=stuck, clerk=stuck, chief=stuck, auditor=stuck)
    with Dev(TEAM, tmp_path / "data", **model.environment) as dev:
        runs = [send_only(dev, name, name) for name in first] + [
            dev.post("/v1/runs", flow=flow) for flow in ("chain", "dialogue", "meeting")
        ]
        before = {"lead": 4, "chair": 2, "writer": 3, "critic": 3, "clerk": 1, "chief": 1, "auditor": 1}
        until(lambda: Counter(map(role_asked, model.requests)) == before)
        dev.settled(runs[2])
        dev.kill()
        model.script()
        cast(model, lead=lead, chair=chair, writer="draft", critic="agreed", clerk="ok", chief="ok", auditor="ok")
        dev.start()
        assert [dev.settled(run)["status"] for run in runs] == ["completed"] * 6
        until(lambda: not letters(dev, status="open"))
    # The calls that were cut off, and those that come after them.
    assert Counter(map(role_asked, model.requests)) == {
        "critic": 3,
        "clerk": 1,
        "chief": 1,
        "auditor": 1,
        "lead": 1,
        "writer": 1,
        "chair": 1,
    }


def test_many_conversations_with_delegates_share_nothing(start, model):
    """bench/teams.py does the same with 500."""
    from bench.teams import check_isolation

    with start(TEAM) as app, ThreadPoolExecutor(40) as pool:
        assert check_isolation(app, model, pool, 40) == []
