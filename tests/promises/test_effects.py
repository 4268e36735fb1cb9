"""No payment is made twice, and what a run did is reported truly."""

from perdure.testing import Call, Say, until
from tests.support import (
    BANK,
    calls,
    decide_as,
    fresh,
    key,
    paid,
    perdure,
    refusal,
    say_as,
    send_only,
    token,
    transcript,
)

STANDING = [
    {"tool": "reserve", "status": "undone"},
    {"tool": "pay", "status": "stands"},
    {"tool": "credit", "status": "stands"},
]


def unknown_payment(bank):
    run = bank.run("payment", {"tag": (tag := fresh()), "amount": 5, "mode": "lose_answer"}, user="u1")
    return tag, run, bank.reviews(run)[0]


def test_done_needs_the_result_that_the_tool_declares(bank):
    tag, run, review = unknown_payment(bank)
    refused = decide_as(bank, None, review, "done")
    assert refusal(refused) == (422, "invalid_input") and refused.json()["errors"][0]["field"] == "result"
    bank.decide(review, "done", result={"receipt": "R-1"})
    assert bank.settled(run)["output"] == "R-1" and paid(bank, tag) == [5]


def test_a_cancel_names_what_stands_in_its_reply_in_the_run_and_in_the_notice(bank):
    name, tag = fresh(), f"errand {fresh()}"
    turn = bank.say(name, tag, user="u1")
    run = bank.settled({"id": bank.settled(turn)["steps"][0]["output"]["run_id"]})
    cancelled = bank.post(f"/v1/runs/{run['id']}/cancel")
    assert (cancelled["status"], cancelled["effects"]) == ("cancelled", STANDING)
    assert bank.http.get(f"/v1/runs/{run['id']}", headers=token(bank, "u1")).json()["effects"] == STANDING
    notice = transcript(bank, name)[-1]["content"]
    assert "was cancelled" in notice and "still stands: pay, credit" in notice


def test_a_failed_turn_tells_its_customer_what_stands(bank):
    bank.say(name := fresh(), f"book {fresh()}", user="u1")
    turn = say_as(bank, token(bank, "u1"), name, "7").json()
    assert [effect["status"] for effect in turn["effects"]] == ["undone", "stands", "stands"]
    assert turn["error"]["message"] == "The bank said no. This was already done, and still stands: pay."


def test_a_cancelled_turn_tells_its_conversation_what_stands(bank, model):
    model.script(Call("pay", tag=(tag := fresh()), amount=5), Say("word " * 500, pause=0.05))
    send_only(bank, name := fresh(), "talk")
    until(lambda: len(model.requests) == 2)
    assert bank.post(f"/v1/conversations/{name}/cancel")["effects"] == [{"tool": "pay", "status": "stands"}]
    assert transcript(bank, name)[-1]["content"] == "This was already done, and still stands: pay."
    assert paid(bank, tag) == [5]


def test_the_report_follows_a_persons_word_after_the_run_has_ended(bank):
    _, run, review = unknown_payment(bank)
    assert bank.post(f"/v1/runs/{run['id']}/cancel")["effects"] == [{"tool": "pay", "status": "unknown"}]
    bank.decide(review, "done", result={"receipt": "R-1"})
    assert bank.settled(run)["effects"] == [{"tool": "pay", "status": "stands"}]


def test_a_tool_that_blocks_its_loop_holds_up_no_other_tenant_and_pays_once(bank):
    other, tag = key(bank, "admin", tenant="other"), fresh()
    slow = bank.post("/v1/runs", flow="transfer", input={"tag": tag, "block": 6})
    until(lambda: calls(bank, f"began {tag}"))
    assert bank.http.post("/v1/runs?wait=true", json={"flow": "ping"}, headers=other).json()["status"] == "completed"
    assert calls(bank, tag) == []
    until(lambda: bank.settled(slow)["status"] == "completed")
    assert len(calls(bank, tag)) == 1


def backed_up(start, tmp_path, before, after, *options):
    """Does `before`, backs up, does `after`, and restores into tmp_path/new."""
    with start(BANK, data_dir=tmp_path / "old") as old:
        kept = before(old)
        assert perdure("backup", tmp_path / "saved", "--data", tmp_path / "old").returncode == 0
        after(old, kept)
    return kept, perdure("restore", tmp_path / "saved", "--data", tmp_path / "new", *options).stdout


def test_work_that_went_on_after_a_backup_asks_before_it_pays_again(start, tmp_path):
    def before(old):
        failed = old.run("second_try", {"tag": "retried"})
        old.decide(old.reviews(asking := old.say("c", "refund form", user="u1"))[0], "approve")
        old.settled(asking)
        return failed

    def go_on(api, failed):
        api.post(f"/v1/runs/{failed['id']}/retry")
        return api.settled(failed), api.say("c", "7")

    failed, _ = backed_up(start, tmp_path, before, go_on)
    with start(BANK, data_dir=tmp_path / "new") as new:
        for run in go_on(new, failed):
            assert [review["kind"] for review in new.reviews(run)] == ["outcome_unknown"]
        assert calls(new, "refused retried") == paid(new, "retried") == paid(new, "refund form") == []


def test_a_restore_revives_no_key_unless_it_is_told_to(start, tmp_path):
    def revoke(old, made):
        old.http.delete(f"/v1/keys/{made['id']}")

    made, said = backed_up(start, tmp_path, lambda old: old.post("/v1/keys", scopes=["audit"]), revoke)
    assert "--keep-keys" in said
    perdure("restore", tmp_path / "saved", "--data", tmp_path / "kept", "--keep-keys")
    for folder, status in (("new", 401), ("kept", 200)):
        with start(BANK, data_dir=tmp_path / folder) as restored:
            assert (
                restored.http.get("/v1/audit", headers={"Authorization": f"Bearer {made['key']}"}).status_code == status
            )


def test_a_paused_turn_waits_again_after_a_restore_and_goes_on_when_resumed(start, tmp_path):
    def pause_at_review(old):
        turn = old.say("desk", "refund", user="u1")
        old.post("/v1/conversations/desk/pause")
        return turn

    turn, _ = backed_up(start, tmp_path, pause_at_review, lambda old, turn: None)
    with start(BANK, data_dir=tmp_path / "new") as restored:
        path = f"/v1/runs/{turn['id']}"
        until(lambda: restored.get(path)["status"] == "waiting")
        restored.decide(restored.reviews(turn)[0], "approve")
        assert restored.get(path)["paused"]
        restored.post("/v1/conversations/desk/resume")
        until(lambda: restored.get(path)["status"] == "completed")
