"""The airline template, in its own site."""

import runpy
from datetime import date, timedelta

from fastapi.testclient import TestClient

from perdure.cli.examples import EXAMPLES
from perdure.testing import Call, until
from tests.support import results_in, schedule_of, transcript

AIRLINE = EXAMPLES / "airline"


def test_a_large_refund_is_confirmed_and_reviewed_while_the_customer_goes_on(start, model):
    with start(AIRLINE) as app:

        def say(text, *moves):
            model.script(*moves)
            return app.say("c", text, user="demo")

        asked = say("Cancel Singapore", Call("cancel_booking", code="MB77QA", refund=780))
        assert asked["reply"]["content"] == "Cancel booking MB77QA, for a refund of £780?"
        waiting = say("Yes please")
        assert waiting["notice"].startswith("A refund of this size")
        assert say("Anything else?", "Have a voucher.", "No.")["reply"]["content"] == "No."
        for card in ("Use 4111 1111 1111 1111", "卡号4111111111111111", "3782 822463 10005"):
            assert "card numbers" in say(card)["reply"]["content"]
        say("Hold me Lisbon", Call("hold_seat", flight="PD101"))
        say("ok", "Held.")
        say("My lawyer will call")
        until(lambda: app.get("/v1/reviews", queue="desk")["data"])

        model.script(Call("list_bookings"), "Refunded.")
        app.decide(app.reviews(waiting)[0], "approve")
        until(lambda: transcript(app, "c")[-1]["content"] == "Refunded.")
        assert [each["status"] for each in results_in(model.requests[-1])[-1]["data"]] == ["paid", "cancelled", "held"]

        app.wait(until(lambda: schedule_of(app, "nightly")).trigger())
        (nightly,) = until(lambda: app.get("/v1/runs", metadata="schedule:nightly")["data"])
        assert app.settled(nightly)["output"] == {"seats": 0}
        assert app.run("release_holds", {"before": str(date.today() + timedelta(days=1))})["output"] == {"seats": 1}


def test_its_site_serves_the_widget_and_a_token_that_talks(model, temporal, tmp_path, monkeypatch):
    settings = {"PERDURE_DATA_DIR": str(tmp_path), "PERDURE_TEMPORAL_ADDRESS": temporal.address}
    for name, value in (settings | model.environment).items():
        monkeypatch.setenv(name, value)
    model.script(Call("list_bookings"), "You have two.")
    with TestClient(runpy.run_path(str(AIRLINE / "website.py"))["site"]) as site:
        assert "/desk/widget.js" in site.get("/").text and site.get("/desk/widget.js").is_success
        headers = {"Authorization": f"Bearer {site.get('/chat-token').json()['token']}"}
        turn = site.post("/desk/v1/conversations/c/messages", json={"content": "My trips?"}, headers=headers).json()
    assert turn["reply"]["content"] == "You have two." and len(results_in(model.requests[-1])[0]["data"]) == 2
