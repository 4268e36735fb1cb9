from datetime import date
from decimal import Decimal

import pytest

from perdure.forms.amounts import find_amounts
from perdure.forms.dates import find_dates
from perdure.forms.form import Form
from perdure.forms.model_reading import read_model_answer
from perdure.forms.reading import read

TODAY = date(2027, 1, 10)
SCHEMA = {
    "properties": {
        "policy_id": {"type": "string", "pattern": r"^P-\d{4}$"},
        "amount": {"type": "number"},
        "day": {"type": "string", "format": "date"},
        "kind": {"enum": ["travel", "dental_care"]},
        "story": {"type": "string"},
        "urgent": {"type": "boolean"},
        "receipt": {"type": "string", "format": "file"},
    }
}


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        *[("1.2万", "12000"), ("一万二", "12000"), ("三千五百元", "3500"), ("1万2", "12000"), ("1万2千", "12000")],
        *[("三块五", "3.5"), ("12块5毛", "12.5"), ("十块零五分", "10.05"), ("壹佰贰拾叁圆肆角伍分", "123.45")],
        *[("壹仟零陆拾圆整", "1060"), ("一共两百", "200"), ("3万5000", "35000"), ("一点五万", "15000")],
        *[
            ("RM1,007.50", "1007.50"),
            ("$ 12", "12"),
            ("1.234,50 EUR", "1234.50"),
            ("12,50", "12.50"),
            ("1,234", "1234"),
        ],
        *[("1 234,5", "1234.5"), ("1,23,456", "123456"), ("2.5k", "2500"), ("1.2 million", "1200000"), ("-5", "-5")],
        *[("It was 300.", "300"), ("on P-1001, 45 please", "45"), ("0.125", "0.125"), ("1.234", None), ("1,2,3", None)],
    ],
)
def test_amounts(text, amount):
    assert [value for value, _ in find_amounts(text)] == [amount and Decimal(amount)]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        *((text, ["2027-01-02"]) for text in ("2027年1月2日", "二〇二七年一月二日", "1月2号", "2027/1/2", "2 Jan 27")),
        *((text, ["2027-01-02"]) for text in ("January 2nd, 2027", "on the 2nd of January", "02-JAN-2027 18:30")),
        *[
            ("Dec 24", ["2026-12-24"]),
            ("yesterday", ["2027-01-09"]),
            ("前天", ["2027-01-08"]),
            ("3 days ago", ["2027-01-07"]),
        ],
        *[("25/12/2026", ["2026-12-25"]), ("12/25/26", ["2026-12-25"]), ("十二月二十五日", ["2026-12-25"])],
        *[("01/02/2027", ["2027-02-01", "2027-01-02"]), ("31/02/2027", []), ("2027-13-01", [])],
    ],
)
def test_dates(text, days):
    ((found, _),) = find_dates(text, TODAY)
    assert [day.isoformat() for day in found] == days


def reading(text, asked, files=(), **values):
    return read(Form(SCHEMA, values, asked, TODAY), {"content": text, "data": {}, "files": files})


@pytest.mark.parametrize(
    ("text", "asked", "values"),
    [
        (
            "Claim RM 45.90 on p-1001 for travel, 2 Jan",
            None,
            {"policy_id": "P-1001", "amount": Decimal("45.90"), "day": "2027-01-02", "kind": "travel"},
        ),
        ("I have 2 questions about a claim", None, {}),
        ("１.２万", "amount", {"amount": 12000}),
        ("300, on 2027-01-02", "amount", {"amount": 300, "day": "2027-01-02"}),
        ("Sorry, it is P-1002, not P-1001", "amount", {"policy_id": "P-1002"}),
        ("不对，是 250", "day", {"amount": 250}),
        ("Actually the amount was 250", "story", {"amount": 250}),
        ("I fell on 2 Jan and paid $80", "story", {"story": "I fell on 2 Jan and paid $80"}),
        ("Dental care", "kind", {"kind": "dental_care"}),
        ("no", "urgent", {"urgent": False}),
        ("是的", "urgent", {"urgent": True}),
        ("P1001", "policy_id", {"policy_id": "P1001"}),
    ],
)
def test_answers_and_corrections(text, asked, values):
    found = reading(text, asked, **({"amount": 1, "policy_id": "P-1001"} if asked else {}))
    assert (found.values, found.aside) == (values, False)


@pytest.mark.parametrize("asked", ["amount", "story", "receipt"])
@pytest.mark.parametrize("text", ["Is the limit 500?", "Does P-1002 cover travel", "理赔需要多久", "Why not 300?"])
def test_a_side_question_fills_nothing(text, asked):
    found = reading(text, asked)
    assert (found.values, found.aside) == ({}, True)


def test_what_could_mean_two_things_is_never_guessed():
    assert reading("01/02/2027", "day").unclear == {"day": "date"}
    assert reading("1.234", "amount").unclear == reading("200 or 300", "amount").unclear == {"amount": "amount"}


def test_files_and_giving_up():
    assert reading("", "amount", ["f1"]).values == {"receipt": "f1"}
    assert reading("Never mind.", "story").dropped and reading("算了", "amount").dropped


def test_a_model_can_point_at_words_but_not_invent_them():
    form, message = Form(SCHEMA, {}, "story", TODAY), {"content": "I fell; it cost 1.2万", "data": {}, "files": []}
    pointed = read_model_answer(form, message, {"values": {"story": "I fell", "amount": "1.2万", "receipt": "f9"}})
    assert pointed.values == {"story": "I fell", "amount": 12000}
    assert read_model_answer(form, message, {"values": {"amount": "99999"}}) is None
