import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import DatabaseError

from perdure.store import tables
from perdure.store.access import audit
from tests.support import fresh, key, perdure


def test_decisions_effects_releases_and_keys_form_one_chain_that_shows_tampering(either_desk, tmp_path):
    desk, reviewer = either_desk, key(either_desk, "review", subject="r1")

    def claim(_):
        run = desk.run("claim", {"tag": fresh(), "amount": 10}, user="private-name")
        path = f"/v1/reviews/{desk.reviews(run)[0]['id']}/decision"
        desk.http.post(path, json={"decision": "approve", "edits": {"amount": 77.125}}, headers=reviewer)
        return desk.settled(run)["id"]

    with ThreadPoolExecutor(6) as pool:
        run_id, *_ = pool.map(claim, range(6))
    desk.http.delete(f"/v1/keys/{desk.get('/v1/keys')['data'][0]['id']}")
    lines = desk.http.get("/v1/audit/export").text.splitlines()
    entries = list(map(json.loads, lines))
    own = [(entry["kind"], entry["actor"]) for entry in entries if entry["data"].get("run_id") == run_id]
    assert own == [("review.decided", "r1"), ("effect.started", None), ("effect.ended", None)]
    assert [entry["kind"] for entry in (*entries[:2], entries[-1])] == [
        "version.released",
        "key.created",
        "key.revoked",
    ]
    assert "private-name" not in "".join(lines) and "77.125" not in "".join(lines)
    assert entries[-1]["hash"] in perdure("audit", "verify", "--url", desk.stack.url, "--key", desk.stack.key).stdout

    def verdict(changed):
        (tmp_path / "log").write_text("\n".join(map(json.dumps, changed)))
        return perdure("audit", "verify", tmp_path / "log", "--anchor", entries[-1]["hash"]).stderr

    forged = entries[2] | {"actor": "someone else"}
    assert verdict(entries) == ""
    assert "entry 4" in verdict([*entries[:2], forged | {"hash": audit.hash_of(forged)}, *entries[3:]])
    assert "cut short" in verdict(entries[:-1])
    for statement in (tables.audit.delete(), tables.audit.update().values(actor="x")):
        with pytest.raises(DatabaseError, match="append-only"):
            desk.wait(desk.stack.services.db.write(lambda tx, statement=statement: tx.run(statement)))
