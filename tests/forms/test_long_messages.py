"""Each of these would outlast the test's time limit if its search were not linear, or could not be stopped."""

import random
import time
from datetime import date

import pytest

from perdure.forms.dates import MAX_DATES, find_dates
from perdure.forms.form import Form
from perdure.forms.reading import read
from perdure.memory.entities import by_pattern
from perdure.spec.memory import Entity
from perdure.telemetry.redaction import redact
from tests.forms.hotel import HOTEL, answer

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


@pytest.mark.parametrize("size", [990, 1_000_000])
@pytest.mark.parametrize(
    "piece", ["1 ", "9", "one ", "两", "五 ", "today ", "in 3 days ", "mon ", "no, ", "a@b.c ", "ﷺ"]
)
def test_a_long_answer_is_read_quickly(piece, size):
    answer("check_in", "in two days, 三十")  # Loads the libraries.
    text = piece * (size // len(piece))
    for asked in (None, "amount", "name", "breakfast"):
        started = time.process_time()
        reading = answer(asked, text)
        assert time.process_time() - started < 0.5
        assert "amount" not in reading.values


def test_no_mixture_of_known_words_breaks_the_reader():
    words = (
        "5 31 0 9999 two half a point and million dozen March the 5th next Monday week from to not sorry change $ cents"
    )
    words += " guests suite in days ago 十 两 万 点 块 分 月 日 年 周 下 后 天 - / . , ? İ ſ ½ ٣ 0000-01-01 9999-12-31"
    draw = random.Random(5)
    known = {"check_in": "9999-12-31", "guests": 2, "name": "Ann"}
    for _ in range(1500):
        text = draw.choice(["", " "]).join(draw.choices(words.split(), k=draw.randint(1, 6)))
        reading = answer(draw.choice([None, *HOTEL["properties"]]), text, known)
        assert None not in reading.values.values(), text
        assert not reading.values.keys() & reading.unclear.keys(), text
