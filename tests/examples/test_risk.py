import json

from perdure.cli.examples import EXAMPLES
from perdure.testing import replay, until
from tests.support import fresh

SOUND = {"amount": 8000, "annual_income": 60000, "monthly_debt": 300, "missed_payments": 0, "years_employed": 6}


def assess(app, purpose="a used car", **changes):
    return app.run("assess", SOUND | {"application_id": fresh(), "purpose": purpose} | changes, user=fresh())


def cases(app):
    return [record["data"]["decision"] for record in app.get("/v1/memory")["data"]]


def test_with_no_model_it_decides_in_one_request_refers_doubts_and_learns(start, tmp_path):
    with start(EXAMPLES / "risk", model=None) as app:
        first = assess(app)
        assert (first["status"], first["output"]["decision"], first["output"]["score"]) == ("completed", "APPROVE", 89)
        assert assess(app, missed_payments=5)["output"]["decision"] == "REJECT"
        doubtful = assess(app, missed_payments=2)["output"]
        assert doubtful["decision"] == "MANUAL_REVIEW" and cases(app) == ["REJECT", "APPROVE"]
        app.decide(until(lambda: app.reviews({"id": doubtful["review_run"]}))[0], "approve")
        until(lambda: cases(app) == ["APPROVE", "REJECT", "APPROVE"])

        (verdict,) = app.get("/v1/decisions", run_id=first["id"], subject="weigh_views")["data"]
        path = f"/v1/decisions/{verdict['id']}/correction"
        assert "only a settled decision" in app.http.post(path, json={"right": {"decision": "MANUAL_REVIEW"}}).text
        app.post(path, right={"decision": "REJECT"})
        assert cases(app) == ["REJECT", "APPROVE", "REJECT"]
        again = assess(app, "a second-hand car")
        assert again["output"]["decision"] == "MANUAL_REVIEW" and "decided otherwise" in again["output"]["reason"]
        assert assess(app, "dental treatment")["output"]["decision"] == "APPROVE"
        until(lambda: app.reviews({"id": again["output"]["review_run"]}))
        (tmp_path / "case.json").write_bytes(app.http.get(f"/v1/runs/{again['id']}/export").content)
    assert replay(EXAMPLES / "risk", tmp_path) == []


def test_a_model_sees_similar_cases_and_cannot_overrule_the_scorecard_unseen(start, model):
    model.respond = lambda request: json.dumps({"decision": "APPROVE", "score": 95, "reason": "Looks good."})
    with start(EXAMPLES / "risk") as app:
        assert assess(app)["output"]["reason"] == "Looks good."
        assess(app, "a motorbike")
        assert "a used car" in model.requests[-1]["messages"][-1]["content"]
        assert assess(app, missed_payments=5)["output"]["decision"] == "MANUAL_REVIEW"
        assert cases(app) == ["APPROVE", "APPROVE"]
