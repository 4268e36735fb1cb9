"""Numbers and dates in words."""

import random
from datetime import date, timedelta
from decimal import Decimal

import cn2an
import pytest

from tests.forms.hotel import DATE, WEDNESDAY, answer

SUNDAY = date(2027, 1, 10)
ONES = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen".split()  # noqa: SIM905
ONES += ["seventeen", "eighteen", "nineteen"]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def day_read(text, field="day", today=WEDNESDAY):
    return answer(field, text, schema={"properties": {field: DATE}}, today=today).values.get(field)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        *[("the day after tomorrow", 2), ("day before yesterday", -2), ("大后天", 3), ("大前天", -3), ("明晚", 1)],
        *[("in two weeks", 14), ("a week from tomorrow", 8), ("twenty-one days ago", -21), ("in a month", 31)],
        *[
            ("三天后", 3),
            ("两周前", -14),
            ("十三天前", -13),
            ("tomorrow at 3pm", 1),
            ("明天下午三点", 1),
            ("last night", -1),
        ],
        *[
            ("next Monday", 5),
            ("this Friday", 2),
            ("Friday next week", 9),
            ("last Friday", -5),
            ("Friday 8 January", 2),
        ],
        *[
            ("下周一", 5),
            ("这周五", 2),
            ("上个星期五", -5),
            ("下下周三", 14),
            ("the 5th of next month", 30),
            ("下个月5号", 30),
        ],
        *[("the twenty-first of January", 15), ("January twelfth", 6), ("25/01", 19), ("明年1月6日", 365)],
    ],
)
def test_a_date_with_one_reading_is_taken(text, days):
    assert day_read(text) == (WEDNESDAY + timedelta(days)).isoformat()


@pytest.mark.parametrize(
    ("text", "field", "day"),
    [
        *[("Friday", "check_in", "2027-01-08"), ("Friday", "incident_date", "2027-01-01"), ("Friday", "day", None)],
        *[("周五", "check_in", "2027-01-08"), ("Wednesday", "check_in", None), ("the 20th", "check_in", "2027-01-20")],
        *[("5 September", "check_in", "2027-09-05"), ("5 September", "purchased_on", "2026-09-05")],
        *[("5 July", "day", None), ("5 March", "birth_date", None), ("5 March 1990", "birth_date", "1990-03-05")],
    ],
)
def test_what_a_date_leaves_out_is_decided_by_its_field_or_asked_for(text, field, day):
    assert day_read(text, field) == day


def test_next_and_last_are_taken_only_where_their_two_senses_agree():
    assert day_read("next Monday", today=SUNDAY) is None
    assert day_read("next Friday") is None
    assert day_read("last Monday") is None
    assert day_read("下周一", today=SUNDAY) == "2027-01-11"


def spelled(number):
    for size, word in ((10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if number >= size:
            return f"{spelled(number // size)} {word} {spelled(number % size)}".strip()
    if number >= 20:
        return f"{TENS[number // 10 - 2]} {spelled(number % 10)}".strip()
    return ONES[number - 1] if number else ""


def test_any_number_is_read_back_however_it_is_written():
    draw = random.Random(5)
    for _ in range(150):
        number = draw.randrange(1, 10 ** draw.randint(1, 8))
        cents = draw.randrange(1, 100)
        for text in (spelled(number), f"${number:,}", cn2an.an2cn(number), f"{cn2an.an2cn(number, 'up')}元"):
            assert answer("amount", text).values == {"amount": number}, text
        text = f"{spelled(number)} dollars and {spelled(cents)} cents"
        assert answer("amount", text).values == {"amount": number + Decimal(cents) / 100}, text


def test_any_stay_is_read_back_on_any_day():
    draw = random.Random(5)
    for _ in range(100):
        today = WEDNESDAY + timedelta(draw.randrange(1500))
        start = today + timedelta(draw.randrange(300))
        end = start + timedelta(draw.randint(1, 30))
        for text in (
            f"from {start.day} {start:%B} to {end.day} {end:%B}",
            f"{start:%a}, {start:%b} {start.day}, {start.year} until {end:%b} {end.day}",
            f"{start.month}月{start.day}日到{end.month}月{end.day}日",
        ):
            stay = {"check_in": start.isoformat(), "check_out": end.isoformat()}
            assert answer("check_in", text, today=today).values == stay, (today, text)
