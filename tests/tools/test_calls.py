"""Tools, as a model and a flow call them."""

import pytest

from perdure.testing import Call, until
from tests.support import DESK, as_role, calls, calls_with, fresh, open_gate, results_in, transcript, workflow_of


def result_of(desk, model, call, **fields):
    model.script(call, "done")
    assert desk.say(fresh(), "go", **fields)["status"] == "completed"
    return results_in(model.requests[1])[0]


@pytest.mark.parametrize("value", [None, [], "", {}, 0])
def test_an_empty_result_is_a_success(desk, model, value):
    assert result_of(desk, model, Call("echo", tag="t", value=value)) == {"status": "success", "data": value}


@pytest.mark.parametrize(
    ("call", "status", "code", "words"),
    [
        (Call("secret", bad=1), "denied", "permission_denied", "may not use secret"),
        (Call("who_am_i"), "denied", "no_user", "signed-in user"),
        (Call("large", size="big"), "error", "invalid_arguments", "size: Input should be a valid integer"),
        (Call("halve"), "error", "invalid_arguments", "n: "),
        (Call("wrong_type"), "error", "invalid_result", "valid integer"),
        (Call("send", tag="t", mode="refuse"), "error", "declined", "The bank said no."),
        (Call("fetch", tag="t", mode="raise"), "error", "tool_failed", "raised ConnectionError"),
        (Call("fetch", tag="t", gate="shut"), "error", "timeout", "within 0.3 s"),
        (Call("read_upload", file="../../etc"), "error", "file_not_found", "no file"),
    ],
)
def test_a_failure_is_a_structured_result(desk, model, call, status, code, words):
    result = result_of(desk, model, call)
    assert (result["status"], result["error"]["code"]) == (status, code)
    assert words in result["error"]["message"] and "hunter2" not in result["error"]["message"]


def test_an_unknown_tool_lists_those_at_hand(desk, model):
    error = result_of(desk, model, Call("teleport"))["error"]
    assert error["code"] == "unknown_tool" and "echo, who_am_i" in error["message"] and "secret" not in error["message"]


def test_a_module_may_read_the_environment_and_open_a_client_on_import(desk, model):
    assert result_of(desk, model, Call("who_am_i"), user="u1")["data"]["client_works"]


def test_one_role_does_not_see_what_a_higher_one_fetched(desk, model):
    model.script(Call("secret"), "I know it.", "I do not.")
    desk.say(name := fresh(), "fetch it", **as_role("guard"))
    desk.say(name, "what was it?")
    assert "4711" in str(model.requests[1]) and "4711" not in str(model.requests[2])
    assert "I know it." in str(model.requests[2])


def test_the_seventh_call_of_a_turn_gives_the_fallback_reply(desk, model):
    tag = fresh()
    model.respond = lambda request: Call("echo", tag=tag, value=len(request["messages"]))
    assert "could not finish" in desk.say(name := fresh(), "go")["reply"]["content"]
    assert len(calls(desk, tag)) == 6
    assert "抱歉" in desk.say(name, "再试一次")["reply"]["content"]
    assert len(calls(desk, tag)) == 12


def test_a_batch_is_cut_at_the_cap_and_keeps_to_the_concurrency_limit(desk, model):
    tag = fresh()
    model.script([Call("narrow", tag=tag, number=n) for n in range(8)], "done")
    desk.say(fresh(), "go")
    assert [result["status"] for result in results_in(model.requests[1])] == ["success"] * 6 + ["error"] * 2
    assert max(call["running"] for call in calls(desk, tag)) == 2


def test_the_same_call_three_times_running_ends_the_loop(desk, model):
    tag = fresh()
    model.respond = lambda request: Call("echo", tag=tag)
    assert "could not finish" in desk.say(fresh(), "go")["reply"]["content"]
    assert (len(calls(desk, tag)), len(model.requests)) == (2, 3)


def test_huge_results_and_transcripts_stay_out_of_temporal(desk, model):
    model.script(Call("large", size=3_000_000), "done", "again")
    desk.say(name := fresh(), "word " * 500_000)
    assert results_in(model.requests[1])[0]["truncated"]["total_characters"] == 3_000_000
    assert desk.say(name, "and now?")["reply"]["content"] == "again"
    assert len(transcript(desk, name)[0]["content"]) == 2_500_000
    assert desk.wait(workflow_of(desk, name).describe()).raw_info.history_size_bytes < 30_000


@pytest.mark.parametrize(
    ("flow", "mode"), [("fetch", "raise_first"), ("upsert", "raise_first"), ("send", "busy_first")]
)
def test_what_is_safe_to_repeat_runs_again_with_the_same_key(desk, flow, mode):
    tag = fresh()
    assert desk.run(flow, {"tag": tag, "mode": mode})["output"] == {"calls": 2}
    desk.run(flow, {"tag": tag})
    first, again, other = (call["key"] for call in calls(desk, tag))
    assert first == again != other


@pytest.mark.parametrize(
    ("decision", "fields", "status", "output", "count"),
    [
        ("done", {"result": {"calls": 7}}, "completed", {"calls": 7}, 1),
        ("retry", {}, "completed", {"calls": 2}, 2),
        ("failed", {}, "failed", None, 1),
    ],
)
def test_a_once_tool_that_raised_runs_again_only_if_a_person_says_so(
    either_desk, decision, fields, status, output, count
):
    desk = either_desk
    run = desk.run("hasty_send", {"tag": (tag := fresh()), "mode": "raise_first"})
    (review,) = desk.reviews(run)
    assert (run["status"], review["kind"], review["values"]["tag"]) == ("waiting", "outcome_unknown", tag)
    desk.decide(review, decision, **fields)
    run = desk.settled(run)
    assert (run["status"], run["output"]) == (status, output)
    assert len({call["key"] for call in calls(desk, tag)}) == len(calls(desk, tag)) == count


def test_a_write_that_outlasts_its_timeout_runs_once_and_its_late_answer_settles_the_review(desk):
    run = desk.run("hasty_send", {"tag": (tag := fresh()), "gate": tag})
    (review,) = desk.reviews(run)
    assert "within 0.3 s" in review["reason"]
    open_gate(desk, tag)
    until(lambda: not desk.reviews(run))
    assert desk.settled(run)["output"] == {"calls": 1}
    assert desk.get(f"/v1/reviews/{review['id']}")["status"] == "done"
    assert len(calls(desk, tag)) == 1


def test_hooks_run_at_start_and_at_stop(start, tmp_path):
    with start(DESK, data_dir=tmp_path):
        assert [call["moment"] for call in calls_with(tmp_path, "hooks")] == ["startup"]
    assert [call["moment"] for call in calls_with(tmp_path, "hooks")] == ["startup", "shutdown"]
