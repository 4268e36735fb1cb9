"""Flows that start by the clock, on Temporal Schedules."""

import time
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import until
from tests.support import Dev, key, perdure, schedule_of, write_app

FLOWS = """
name: clock
chat: asking
flows:
  report:
    input: {type: object, required: [day], properties: {day: {type: string, minLength: 10}}}
    nodes: {said: {reply: Done.}}
    edges: [{from: input, to: said}]
    output: "{{ input.day }}"
  asking:
    nodes: {name: {ask: {type: object, properties: {name: {type: string}}, required: [name]}}}
    edges: [{from: input, to: name}]
"""
BERLIN = ZoneInfo("Europe/Berlin")


def with_schedules(**schedules):
    return FLOWS + "schedules:\n" + "".join(f"  {name}: {{{text}}}\n" for name, text in schedules.items())


def daily(cron):
    return f'flow: report, cron: "{cron}", timezone: Europe/Berlin, input: {{day: "{{{{ today }}}}"}}'


def runs_of(app, name, headers=None):
    listed = app.http.get("/v1/runs", params={"metadata": f"schedule:{name}"}, headers=headers).json()["data"]
    return sorted(listed, key=lambda run: run["metadata"]["due"])


def publish(app, text, headers=None):
    assert app.http.post("/v1/versions", json={"files": {"app.yaml": text}}, headers=headers).is_success


def test_each_firing_is_one_run_with_two_workers_until_the_schedule_is_removed(start, tmp_path, new_postgres):
    often = 'flow: report, every: 1s, user: u1, input: {day: "{{ now }}"}'
    broken = 'flow: report, every: 2s, input: {day: "{{ today.year }}"}'
    folder = write_app(tmp_path, with_schedules(often=often, broken=broken))
    url = new_postgres()
    with start(folder, database_url=url) as app, start(folder, database_url=url):
        runs = until(lambda: len(done := [r for r in runs_of(app, "often") if r["ended_at"]]) >= 5 and done)
        dues = [run["metadata"]["due"] for run in runs]
        assert len(set(dues)) == len(dues) and [(run["output"], run["user"]) for run in runs] == [
            (d, "u1") for d in dues
        ]
        assert until(lambda: runs_of(app, "broken"))[0]["error"]["code"] == "invalid_input"
        other = key(app, "admin", tenant="other")
        assert runs_of(app, "often", other) == []
        publish(app, with_schedules(theirs=often), other)
        until(lambda: runs_of(app, "theirs", other))
        for headers in (None, other):
            publish(app, FLOWS, headers)
        until(
            lambda: not (schedule_of(app, "often") or schedule_of(app, "broken") or schedule_of(app, "theirs", "other"))
        )


def test_firings_are_made_up_after_a_restore_beside_a_new_temporal(tmp_path):
    folder = write_app(
        tmp_path / "app", with_schedules(often='flow: report, every: 2s, catch_up: 1h, input: {day: "{{ now }}"}')
    )
    with Dev(folder, tmp_path / "old") as dev:
        until(lambda: runs_of(dev, "often"))
        perdure("backup", tmp_path / "backup", "--data", dev.data, check=True)
    perdure("restore", tmp_path / "backup", "--data", tmp_path / "new", "--keep-keys", check=True)
    with Dev(folder, tmp_path / "new") as dev:
        started = time.time()

        def has_no_gap():
            dues = [datetime.fromisoformat(run["metadata"]["due"]).timestamp() for run in runs_of(dev, "often")]
            return dues[-1] > started and all(later - due == 2 for due, later in pairwise(dues))

        until(has_no_gap)


@pytest.fixture(scope="module")
def clock(start, tmp_path_factory):
    crons = {"night": "30 2 * * *", "either": "0 9 1,15 * mon", "sundays": "*/20 8 * JAN-MAR 7"}
    text = with_schedules(**{name: daily(cron) for name, cron in crons.items()})
    with start(write_app(tmp_path_factory.mktemp("clock"), text)) as app:
        yield app, crons
        publish(app, FLOWS)
        until(lambda: not any(schedule_of(app, name) for name in crons))


@pytest.mark.parametrize("name", ["either", "sundays"])
def test_temporal_fires_when_unix_cron_would(clock, name):
    app, crons = clock
    coming = app.wait(until(lambda: schedule_of(app, name)).describe()).info.next_action_times[:5]
    assert coming == list(islice(CronSim(crons[name], coming[0].astimezone(BERLIN) - timedelta(seconds=1)), 5))
    assert coming[0] == next(CronSim(crons[name], datetime.now(BERLIN)))


def test_a_nightly_job_runs_once_on_the_nights_when_the_clocks_change(clock):
    app, _ = clock
    handle = until(lambda: schedule_of(app, "night"))
    midnights = list(
        takewhile(lambda day: day < datetime.now(UTC) + timedelta(days=367), CronSim("0 0 * * *", datetime.now(BERLIN)))
    )
    nights = [day for day in midnights if day.utcoffset() != (day + timedelta(hours=12)).utcoffset()][:2]
    for night in nights * 2:
        app.wait(handle.backfill(ScheduleBackfill(night, night + timedelta(hours=12), ScheduleOverlapPolicy.ALLOW_ALL)))
    for fired in until(lambda: len(recent := app.wait(handle.describe()).info.recent_actions) >= 2 and recent):
        app.wait(app.stack.temporal.get_workflow_handle(fired.action.workflow_id).result())
    days = [night.date().isoformat() for night in nights]
    assert [app.settled(run)["output"] for run in runs_of(app, "night") if run["metadata"]["due"][:10] in days] == days


def test_an_operators_pause_outlasts_a_change(clock):
    app, crons = clock
    handle = until(lambda: schedule_of(app, "night"))
    app.wait(handle.pause())
    publish(app, with_schedules(**{name: daily(cron) for name, cron in crons.items()}).replace("30 2", "45 2"))
    changed = until(
        lambda: (now := app.wait(handle.describe()).schedule).spec.calendars[0].minute[0].start == 45 and now
    )
    assert changed.state.paused


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (daily("61 * * * *"), "has a bad minute"),
        (daily("0 0 30 2 *"), "has a bad day-of-month"),
        (daily("0 2 * *"), "must have five fields"),
        (daily("0 0 L * *"), "uses L or #"),
        (daily("@daily") + ", every: 1h", "either `cron` or `every`"),
        (daily("@daily").replace("Berlin", "Berlim"), "Europe/Berlin"),
        (daily("@daily").replace("report", "reprot"), "Unknown flow or role 'reprot'"),
        (daily("@daily").replace("today", "caller.user"), "caller"),
        (daily("*/90 * * * *"), "longer than its field"),
        ("flow: report, every: 1M", "for months"),
        ("flow: report, every: 500ms", "whole number of seconds"),
        ("flow: report, every: 1h", "does not fit the input of 'report'"),
        ("flow: asking, every: 1h", "asks questions"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(tmp_path, schedule, cause):
    with pytest.raises(BadApp) as refused:
        load_app(write_app(tmp_path, with_schedules(job=schedule)))
    assert cause in refused.value.message


@pytest.mark.parametrize(
    ("flow", "last", "cause"),
    [("report", "gone", "Unknown flow"), ("report", "report", "needs 'day'"), ("asking", "report", "no sure end")],
)
def test_a_bad_finally_is_refused_with_its_cause(tmp_path, flow, last, cause):
    with pytest.raises(BadApp) as refused:
        load_app(write_app(tmp_path, FLOWS.replace(f"  {flow}:\n", f"  {flow}:\n    finally: {last}\n")))
    assert cause in refused.value.message
