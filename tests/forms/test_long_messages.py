"""Each of these would outlast the test's time limit if its search were not linear, or could not be stopped."""

from datetime import date

import pytest

from perdure.forms.dates import MAX_DATES, find_dates
from perdure.forms.reading import Form, read
from perdure.memory.entities import by_pattern
from perdure.spec.memory import Entity
from perdure.telemetry.redaction import redact

pytestmark = pytest.mark.timeout(30)
TODAY = date(2027, 1, 2)
BACKTRACKING = r"(?:a|aa|\w)+!"


def test_an_entity_pattern_that_backtracks_finds_nothing_and_the_others_still_work(caplog):
    declared = {"slow": Entity(pattern=BACKTRACKING + r"\d"), "order": Entity(pattern=r"#(\d+)")}
    changed = by_pattern(declared, {"slow": None, "order": None}, "a" * 5000 + "! #42", 1)
    assert changed == {"order": {"value": "42", "confidence": 1, "turn": 1}}
    assert "Simplify it" in caplog.text


def test_a_field_pattern_that_backtracks_finds_nothing():
    form = Form({"properties": {"code": {"type": "string", "pattern": BACKTRACKING}}}, {}, "code", TODAY)
    assert read(form, {"content": "a" * 5000 + "!a", "data": {}, "files": []}).values == {}


def test_a_date_is_found_after_a_long_number():
    assert [days for days, _ in find_dates("1" * 500_000 + " or 3 days ago", TODAY)] == [[date(2026, 12, 30)]]


def test_only_the_first_dates_are_read():
    assert len(find_dates("today " * 1000, TODAY)) == MAX_DATES


def test_a_token_is_redacted_after_many_false_beginnings():
    noise = "eyJ-" * 1_000_000
    assert redact(f"{noise} id-eyJhbGci.eyJzdWIi.c2ln") == f"{noise} id-[secret]"
