"""The date and the caller's time zone, for models, templates and forms."""

import re
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from perdure.spec.clock import clock_names
from perdure.spec.templates.language import render
from perdure.testing import until
from tests.support import fresh, write_app

# A day and an hour apart, so that their dates always differ.
EAST = "Pacific/Kiritimati"
WEST = "Pacific/Pago_Pago"


def day_of(app, turn, zone):
    return datetime.fromtimestamp(float(app.settled(turn)["created_at"]), ZoneInfo(zone)).date()


def test_the_model_is_told_the_callers_date_whenever_it_changes_and_the_prompt_only_grows(app, model):
    model.respond, name = lambda request: "Yes.", fresh()
    turns = [app.say(name, "one"), app.say(name, "two", timezone=EAST.lower()), app.say(name, "three")]
    app.post(f"/v1/conversations/{name}/fork", id=f"{name}2")
    turns += [app.say(f"{name}2", "four"), app.say(name, "five", timezone=WEST)]
    for turn, request, zone in zip(turns, model.requests, ("Asia/Tokyo", EAST, EAST, EAST, WEST), strict=True):
        told = re.findall(r"\[Today is (.*?)\]", "".join(message["content"] for message in request["messages"]))
        assert told[-1] == f"{day_of(app, turn, zone):%A %Y-%m-%d} in the user's time zone, {zone}."
    assert len(told) == 3 and model.requests[2]["messages"][-1]["content"] == "three"
    prompts = [request["messages"] for request in (*model.requests[:3], model.requests[4])]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))
    assert len({request["prompt_cache_key"] for request in model.requests}) == 2


def test_an_unknown_time_zone_is_refused(app):
    refused = app.http.post("/v1/conversations/z/messages", json={"content": "hi", "timezone": "Europe/Berln"})
    assert refused.status_code == 422 and "Did you mean 'Europe/Berlin'?" in refused.text


APP = """
name: clock
chat: book
flows:
  book:
    nodes:
      when: {ask: {type: object, properties: {day: {type: string, format: date}}, required: [day]}, model: false}
      say: {reply: "{{ when.day }} {{ when.day > today }}"}
    edges: [{from: input, to: when}, {from: when, to: say}]
  slow:
    nodes: {first: {reply: "{{ now }}"}, pause: {wait: 1100ms}}
    edges: [{from: input, to: first}, {from: first, to: pause}]
    output: ["{{ first.content }}", "{{ now }}", "{{ today.year }}", "{{ caller.timezone }}"]
  shadowing:
    nodes: {today: {reply: mine}}
    edges: [{from: input, to: today}]
    output: "{{ today.content }}"
"""


def test_forms_and_templates_use_the_callers_day_fixed_for_the_run(start, tmp_path):
    with start(write_app(tmp_path, APP), model=None) as app:
        for zone in (EAST, WEST):
            app.say(name := fresh(), "book", timezone=zone)
            turn = app.say(name, "tomorrow")
            assert turn["reply"]["content"] == f"{day_of(app, turn, zone) + timedelta(1)} true"
        run = app.run("slow", timezone=EAST)
        first, last, year, zone = until(lambda: app.settled(run)["output"])
        assert first == last and first.endswith("+14:00") and (year, zone) == (int(first[:4]), EAST)
        assert app.run("shadowing")["output"] == "mine"


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ today }}", "2027-03-27"),
        ("{{ today.plus(days=-27) }}", "2027-02-28"),
        ("{{ now.plus(days=1) }}", "2027-03-28T09:30:00+02:00"),
        ("{{ now.plus(hours=24) }}", "2027-03-28T10:30:00+02:00"),
        ("{{ now.strftime('%d.%m.%Y %H:%M') }}", "27.03.2027 09:30"),
        ("{{ now.hour < 17 and today.weekday() < 5 }}", False),
    ],
)
def test_what_templates_can_do_with_the_clock(template, value):
    assert render(template, clock_names(datetime(2027, 3, 27, 9, 30, 0, 5, ZoneInfo("Europe/Berlin")))) == value
