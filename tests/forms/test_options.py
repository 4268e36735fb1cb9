"""Picking from a list, and the slips that a name may have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.forms.fields import Field
from perdure.forms.form import Form
from perdure.forms.options import Option, Options
from perdure.forms.typos import Speller
from tests.forms.hotel import WEDNESDAY

ORDER = {"type": "string", "pattern": r"^[A-Z]\d{4}$"}
OPTIONS = Options(
    Field("order_id", ORDER),
    [
        Option("A1001", ["Enamel kettle", "搪瓷水壶"]),
        Option("A1002", ["Steel kettle"]),
        Option("A1003", ["Stand mixer", "搅拌机"]),
    ],
)
QUESTION = "Which one: A1003, A1001 or A1002?"


def answer(text, question=QUESTION, options=OPTIONS):
    return options.answer(Form({"properties": {"order_id": ORDER}}, {}, "order_id", WEDNESDAY, question), text)


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (
            "a1001|the enamel kettle please|the enamel one|the kettle, A1001|水壶那个|the second one|2|就第二个吧",
            "A1001",
        ),
        (
            "the mixr|the one with the mixer|first|my first order|number 1|not the enamel kettle, the mixer|Ａ１００３",
            "A1003",
        ),
        ("the last one|最后一个|3rd", "A1002"),
        (
            "the kettle|not the mixer|A1001 or A1003|the fourth one|4|0|mixed|the mixer is broken|第十一个|不是水壶|",
            None,
        ),
    ],
)
def test_an_answer_picks_only_if_all_of_it_means_one_option(texts, value):
    assert {text: answer(text) for text in texts.split("|")} == dict.fromkeys(texts.split("|"), value)


def test_a_place_means_nothing_unless_all_the_options_were_listed():
    assert [answer(text, "A1001, or another?") for text in ("the first one", "1")] == [None, None]
    assert OPTIONS.is_meant_in("refund the first one") and OPTIONS.meant_in("refund the first one") is None


def test_a_number_that_is_a_value_is_not_a_place():
    rooms = Options(Field("room", {}), [Option(2), Option(1)])
    assert answer("1", "Room 2 or 1?", rooms) == 1
    assert rooms.meant_in("a room for 2") is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("my mixer hasn't come", "A1003"),
        ("把搅拌机退了", "A1003"),
        ("refund the last one", "A1002"),
        ("where is z9999", "Z9999"),
        ("first tell me the price", None),
        ("refund everything but the mixer", None),
        ("除了搅拌机都退", None),
        ("refund the mixer and A1001", None),
        ("refund the mixer, Z9999", None),
        ("the mixer " + "x" * 1000, None),
    ],
)
def test_a_sentence_picks_the_one_option_that_it_speaks_of(text, value):
    assert OPTIONS.meant_in(text, ["Anything else?", QUESTION]) == value


def test_a_slip_is_corrected_only_toward_one_known_word():
    speller = Speller(["Refund my order", "the price of a plane or a plant", "chose, choose"])
    assert speller.corrected("Refnd ordr, refudn, orrder") == "refund order, refund, order"
    untouched = "rice, older, plan, chose, teh, A1ordr"
    assert speller.corrected(untouched) == untouched


@settings(derandomize=True, deadline=None)
@given(st.text() | st.lists(st.sampled_from(["not ", "the ", "mixer ", "第", "1", "last ", "A1001", "İ"])).map("".join))
def test_any_text_gives_an_option_or_nothing(text):
    assert answer(text) in (None, *OPTIONS.values)
