from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.memory.thresholds import agreement, best_fit, thresholds_of
from perdure.spec.flows import Edge
from perdure.testing import Call, Say, until
from perdure.testing.harness import Api
from tests.support import RECALL, fresh, key

ODD = "The courier wants a customs fee"


def tenant_of(app):
    return Api(app.stack.url, app.post("/v1/keys", scopes=["admin"], tenant=fresh())["key"])


def decisions(api, run, **query):
    return api.get("/v1/decisions", run_id=run["id"], **query)["data"]


def correct(api, run, kind, right, **fields):
    return api.post(f"/v1/decisions/{decisions(api, run, kind=kind)[-1]['id']}/correction", right=right, **fields)


def proposal(api, correction):
    return until(lambda: api.reviews({"id": correction["proposal"]}))[0]


def settle(api, correction, decision="approve", **fields):
    api.decide(proposal(api, correction), decision, **fields)
    until(lambda: api.get(f"/v1/runs/{correction['proposal']}")["status"] == "completed")


def test_every_decision_says_why(app, model):
    (route,) = decisions(app, app.run("limit", {"amount": 600}))
    assert (route["kind"], route["output"], route["input"]) == ("route", ["hold"], {"input.amount": 600})
    assert [(c["when"], c["fired"]) for c in route["why"]["conditions"]] == [
        ("input.amount <= 500", False),
        ("500 < input.amount", True),
    ]
    (intent,) = decisions(app, app.run("sort", {"text": "My parcel is late"}))
    assert (intent["input"], intent["output"]) == ("My parcel is late", "shipping") and 0.5 < intent["why"][
        "confidence"
    ] <= 1

    model.script(Call("long_report"), Say("It is very", finish_reason="length"))
    app.say(name := fresh(), "Report")
    found = app.get("/v1/decisions", conversation_id=name)["data"]
    assert [(d["kind"], d["subject"], d["cut"]) for d in found] == [
        ("model", "helper", False),
        ("tool", "long_report", True),
        ("model", "helper", True),
    ]
    assert found[0]["usage"]["input_tokens"] > 0 and found[1]["why"]["role"] == "helper" and found[2]["duration_ms"] > 0
    assert len(app.get("/v1/decisions", conversation_id=name, cut=True)["data"]) == 2
    page = app.get("/v1/decisions", limit=1)
    assert page["data"] == found and app.get("/v1/decisions", limit=1, cursor=page["next"])["data"] == [intent]


def test_a_corrected_intent_becomes_a_version_of_one_tenant_which_rolls_back_and_is_erased(app):
    ours, theirs = tenant_of(app), tenant_of(app)

    def sort(api=ours):
        return api.run("sort", {"text": ODD})["output"]

    was = (run := ours.run("sort", {"text": ODD}, user="u"))["output"]
    right = "billing" if was != "billing" else "shipping"
    assert (
        ours.http.post(
            f"/v1/decisions/{decisions(ours, run)[0]['id']}/correction", json={"right": "biling"}
        ).status_code
        == 422
    )
    first = correct(ours, run, "intent", right)
    second = correct(ours, ours.run("sort", {"text": "Sing me a song"}), "intent", None)
    review = proposal(ours, second)
    assert review["values"]["new_examples"] == {right: 1, "out_of_scope": 1} and sort() == was
    until(lambda: ours.get(f"/v1/runs/{first['proposal']}")["status"] == "cancelled")
    assert ODD in ours.http.get(f"/console/reviews/{review['id']}").text
    low = key(ours, "review", permission_level=4)
    assert (
        ours.http.post(f"/v1/reviews/{review['id']}/decision", json={"decision": "approve"}, headers=low).status_code
        == 403
    )
    settle(ours, second)
    assert (sort(), sort(theirs)) == (right, was)
    taught = ours.get("/v1/versions")["data"][0]["id"]
    ours.post("/v1/versions/rollback")
    assert sort() == was
    ours.post(f"/v1/versions/{taught}/release")
    ours.post("/v1/versions", files={"app.yaml": (RECALL / "app.yaml").read_text().replace("You help.", "You assist.")})
    assert sort() == right and ODD not in str(ours.get(f"/v1/versions/{taught}"))
    ours.http.delete("/v1/users/u?wait=true").raise_for_status()
    assert sort() == was and ODD not in str(ours.get("/v1/corrections"))


def test_a_threshold_is_proposed_with_a_back_test_and_a_reviewer_may_edit_or_reject_it(app):
    ours = tenant_of(app)
    runs = {amount: ours.run("limit", {"amount": amount}) for amount in (100, 250, 300, 420, 480, 900)}
    assert correct(ours, runs[250], "route", "pay")["proposal"] is None
    correct(ours, runs[480], "route", "hold")
    latest = correct(ours, runs[300], "route", "hold")
    values = proposal(ours, latest)["values"]
    assert (values["of"], values["now"], values["value"]) == ("input.amount", 500, 299)
    assert values["back_test"] == {
        "corrections": 3,
        "right_now": 1,
        "right_after": 3,
        "past_runs": 6,
        "would_change": {"pay → hold": 3},
    }
    assert "Mark as wrong" in ours.http.get(f"/console/runs/{runs[300]['id']}").text
    settle(ours, latest, edits={"value": 275})
    assert [ours.run("limit", {"amount": amount})["output"] for amount in (275, 276)] == ["pay", "hold"]
    assert app.run("limit", {"amount": 276})["output"] == "pay"
    settle(ours, correct(ours, ours.run("limit", {"amount": 280}), "route", "pay"), "reject")
    assert ours.run("limit", {"amount": 280})["output"] == "hold"
    assert [c["status"] for c in ours.get("/v1/corrections")["data"]] == ["rejected", "adopted", "adopted", "adopted"]


def test_a_corrected_decision_is_recalled_for_that_user_alone(app, model):
    ours, user = tenant_of(app), fresh()
    model.respond = lambda request: '{"ok": true, "why": "fine"}'
    run = ours.run("judge", {"request": "a loan for fireworks"}, user=user)
    wrong = ours.http.post(f"/v1/decisions/{decisions(ours, run)[0]['id']}/correction", json={"right": {"ok": "no"}})
    assert wrong.json()["errors"][0]["field"] == "right.ok"
    assert correct(ours, run, "model", {"ok": False}, comment="Never for explosives.")["status"] == "remembered"
    for api, who, recalled in ((ours, user, True), (ours, fresh(), False), (app, user, False)):
        api.run("judge", {"request": "a loan for rockets"}, user=who)
        assert ("Never for explosives." in str(model.requests[-1])) == recalled


@settings(max_examples=60)
@given(st.lists(st.tuples(st.decimals(0, 100, places=1), st.booleans()), max_size=8))
def test_no_value_fits_the_corrections_better_than_the_proposed_one(marks):
    edges = [
        Edge.model_validate({"from": "a", "to": to, "when": when})
        for to, when in (("yes", "a.x >= 50"), ("no", "a.x < 50"))
    ]
    cases = [({"a": {"x": x}}, ["yes" if yes else "no"]) for x, yes in marks]
    assert len(thresholds_of(edges)) == 1
    best = max(sum((x >= limit) == yes for x, yes in marks) for limit in (Decimal(101), *(x for x, _ in marks)))
    fit = best_fit(edges, cases)
    assert agreement(fit[0].moved(edges, fit[1]) if fit else edges, cases) == best
