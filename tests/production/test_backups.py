import pytest

from perdure.testing import Call
from tests.support import DESK, calls, fresh, key, perdure, transcript, upload


@pytest.mark.parametrize("stores", ["sqlite to postgres", "postgres to sqlite"])
def test_a_restored_store_goes_on_and_asks_before_it_could_pay_again(start, model, new_postgres, tmp_path, stores):
    old, new = (new_postgres() if kind == "postgres" else "" for kind in stores.split(" to "))
    model.script("Hello.", Call("pay", tag="t", amount=500), "Paid.", "Paid, I hear.", "Welcome back.")
    with start(DESK, data_dir=tmp_path / "old", database_url=old or None) as desk:
        desk.say("c", "hi", user="u1")
        turn, file, auditor = desk.say("c", "pay"), upload(desk, b"kept"), key(desk, "audit")
        batch = desk.run("claim", {"tag": (tag := fresh()), "amount": 10})
        saved = perdure("backup", tmp_path / "saved", "--data", tmp_path / "old", env={"PERDURE_DATABASE_URL": old})
        assert "1 files" in saved.stdout, saved.stderr
        desk.decide(desk.reviews(turn)[0], "approve")
        assert desk.settled(turn)["status"] == "completed" and len(calls(desk, "t")) == 1

    command = ("restore", tmp_path / "saved", "--data", tmp_path / "new", "--keep-keys")
    assert "2 open" in perdure(*command, env={"PERDURE_DATABASE_URL": new}).stdout
    assert "has been used" in perdure(*command, env={"PERDURE_DATABASE_URL": new}).stderr
    with start(DESK, data_dir=tmp_path / "new", database_url=new or None) as desk:
        assert desk.http.get(f"/v1/files/{file}").content == b"kept"
        assert desk.http.get("/v1/audit", headers=auditor).json()["data"][-1]["kind"] == "store.restored"
        for run, word in ((turn, "done"), (batch, "retry")):
            desk.decide(desk.reviews(desk.settled(run))[0], "approve")
            (asked,) = desk.reviews(desk.settled(run))
            assert asked["kind"] == "outcome_unknown" and "backup" in asked["reason"]
            desk.decide(asked, word, result=500 if word == "done" else None)
        assert desk.settled(turn)["reply"]["content"] == "Paid, I hear." and calls(desk, "t") == []
        desk.settled(batch)
        assert desk.say("c", "back")["status"] == "completed" and len(calls(desk, tag)) == 1
        assert [m["content"] for m in transcript(desk, "c") if m["type"] == "input"] == ["hi", "pay", "back"]
