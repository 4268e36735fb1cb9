import pytest

from perdure.testing import Say, until
from tests.support import calls, fresh, open_gate, steps_of


def test_branches_of_unequal_length_run_side_by_side_and_join_once(desk):
    run = desk.post("/v1/runs", flow="diamond", input={"tag": (tag := fresh()), "long": True, "gate": tag})
    until(lambda: calls(desk, f"{tag}-long") and "short" in steps_of(desk.get(f"/v1/runs/{run['id']}")))
    assert calls(desk, f"{tag}-join") == []
    open_gate(desk, tag)
    run = desk.settled(run)
    assert run["output"] == ["s", 2, None] and len(calls(desk, f"{tag}-join")) == 1
    assert {step["node"] for step in run["steps"] if step["status"] == "skipped"} == {"never", "after_never", "strict"}
    assert desk.run("diamond", {"tag": tag, "long": False})["output"] == ["s", None, None]


@pytest.mark.parametrize("value", [{"score": 2}, {"score": "high"}, {}])
def test_a_broken_contract_fails_the_run_and_names_the_field(desk, value):
    run = desk.run("contract", {"value": value})
    assert (run["status"], run["error"]["code"]) == ("failed", "contract_violation")
    assert run["error"]["errors"][0]["field"] == "score" and "taker" not in steps_of(run)
    assert desk.run("contract", {"value": {"score": 0.5}})["reply"]["content"] == "Got 0.5"


def test_a_value_that_is_not_there_fails_the_run_with_its_name(desk):
    assert "'long'" in desk.run("diamond", {"tag": "t"})["error"]["message"]
    assert "'value'" in desk.run("contract")["error"]["message"]


def test_bad_input_to_a_role_is_refused_before_any_model_call(desk, model):
    refused = desk.http.post("/v1/runs", json={"flow": "triage", "input": {"subject": "a", "priority": "top"}})
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, "input.priority")
    error = steps_of(desk.run("judge", {"subject": "HELP"}))["verdict"]["error"]
    assert error["code"] == "invalid_input" and "subject: Value error, must not shout" in error["message"]
    assert model.requests == []


def test_output_is_sent_back_for_repair(desk, model):
    model.script('{"approve": "perhaps"}', '```json\n{"approve": true, "amount": "12.50",}\n```')
    assert desk.run("judge", {"subject": "a"})["output"] == {
        "verdict": {"approve": True, "amount": 12.5},
        "judged": True,
    }
    assert "amount: Field required" in model.requests[1]["messages"][-1]["content"]


def test_after_the_last_repair_the_error_edge_gets_the_raw_text(desk, model):
    model.script("one", Say('{"approve": true, "amount": 1', finish_reason="length"), "three")
    run = desk.run("judge", {"subject": "a"})
    assert (run["reply"]["content"], run["output"]["judged"]) == ("invalid_output: three", False)


def test_a_node_that_times_out_is_retried_and_then_takes_its_error_edge(desk, model):
    model.respond = lambda request: Say("too slow", pause=30)
    assert desk.run("hurried")["reply"]["content"] == "timeout"
    assert len(model.requests) == 2


def test_runs_are_listed_newest_first_and_can_be_cancelled(either_desk):
    desk, user = either_desk, fresh()
    runs = [desk.run("claim", {"tag": "t", "amount": 1}, user=user) for _ in range(3)]
    assert desk.post(f"/v1/runs/{runs[0]['id']}/cancel")["status"] == "cancelled"
    page = desk.get("/v1/runs", user=user, limit=2)
    listed = page["data"] + desk.get("/v1/runs", user=user, cursor=page["next"])["data"]
    assert [run["id"] for run in listed] == [run["id"] for run in reversed(runs)]
    assert [run["status"] for run in listed] == ["waiting", "waiting", "cancelled"]


def test_a_resent_start_makes_one_run(desk):
    request = {"json": {"flow": "send", "input": {"tag": (tag := fresh())}}, "headers": {"Idempotency-Key": tag}}
    first, second = desk.http.post("/v1/runs", **request), desk.http.post("/v1/runs?wait=true", **request)
    assert (first.status_code, second.status_code, first.json()["id"]) == (202, 200, second.json()["id"])
    assert len(calls(desk, tag)) == 1
