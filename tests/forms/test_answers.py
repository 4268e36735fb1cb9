"""What an answer stores. The examples are model-written and model-labelled."""

import itertools
from decimal import Decimal

import pytest

from perdure.forms.form import Form
from perdure.forms.model_reading import read_model_answer
from tests.forms.hotel import HOTEL, WEDNESDAY, answer, message

TAKEN = {
    "amount": {
        "50 cents": "0.5",
        "2 hundred": "200",
        "two": "2",
        "fifty dollars": "50",
        "It was $45.90, thanks": "45.9",
        "two hundred and fifty": "250",
        "2 hundred and fifty": "250",
        "5 dollars and 20 cents": "5.2",
        "a hundred bucks": "100",
        "one and a half million": "1500000",
        "half a million": "500000",
        "$2m": "2000000",
        "two point five": "2.5",
        "3 grand": "3000",
        "a dozen": "12",
        "twenty-one": "21",
        "0": "0",
        "6, not 5": "6",
        "五毛": "0.5",
        "两百块钱": "200",
        "一共三千五": "3500",
        "50美分": "0.5",
        "不是5，是6": "6",
        "十五元": "15",
    },
    "guests": {"two": 2, "2 people": 2, "for three please": 3, "there are 4 of us": 4, "两个人": 2, "三位": 3, "两": 2},
    "room": {"the suite": "suite", "junior suite": "junior_suite", "not the suite, the double": "double"},
    "breakfast": {
        **dict.fromkeys(
            ["没问题", "yes please", "no problem", "Yes, I want breakfast", "要早餐", "with breakfast"], True
        ),
        **dict.fromkeys(["ok no", "no breakfast", "No, I don't want breakfast", "不用了", "不要早餐", "没有"], False),
    },
    "name": {
        "Ann Lee": "Ann Lee",
        "My name is Ann Lee.": "Ann Lee",
        "it's Ann, thanks": "Ann",
        "I'm Will": "Will",
        "我叫张三": "张三",
        "张三，谢谢": "张三",
        "王五一": "王五一",
        "May": "May",
        "My Linh": "My Linh",
        "ann o'neil": "ann o'neil",
    },
    "reason": {
        text: text
        for text in [
            *["No heating for 3 days", "Wrong size", "Change of plans", "I changed my mind", "Not what I ordered"],
            *["When I arrived the door was broken", "I don't know why it broke", "不是我订的房间", "没有暖气，冷了3天"],
            *[
                "No breakfast",
                "3 days late",
                "不对劲，房间有味道",
                "I meant to cancel earlier",
                "Charged $300 instead of $200",
                "the address was wrong",
                "晚了3天",
            ],
        ]
    },
    "email": {"it's ann@example.com.": "ann@example.com", "o'neil@example.com": "o'neil@example.com"},
    "booking": {"abc123 please": "ABC123", "QWERTY": "QWERTY"},
}
REFUSED = {
    "amount": [
        *[
            "two fifty",
            "50 or 60",
            "about 50",
            "less than 50",
            "50 per night",
            "5%",
            "not 50",
            "50-60",
            "half of 50",
            "2m",
        ],
        *[
            "fifty fifty",
            "50 plus tax",
            "from $50",
            "up to 50",
            "50?",
            "2½",
            "minus five",
            "hundreds",
            "5 is wrong",
            ".5",
        ],
        *[
            "两三百",
            "三四",
            "十几块",
            "一百多",
            "不到50",
            "50左右",
            "百分之五",
            "千万",
            "二十三四",
            "5 March",
            "50, no wait",
        ],
    ],
    "guests": [
        "2 adults and 1 child",
        "2 rooms",
        "me and 2 friends",
        "that one",
        "no one",
        "one moment",
        "等一下",
    ],
    "room": [
        "not the suite",
        "anything but the suite",
        "no suite",
        "suite or double",
        "不要suite",
        "not suite and double",
    ],
    "breakfast": [
        "有问题",
        "yes if it's free",
        "not sure",
        "no idea",
        "maybe",
        "好像不用",
        "yes?",
        "是不是",
        "不是不要",
        "要多少钱",
        "no, 2",
    ],
    "name": [
        *[
            "I don't know",
            "no idea",
            "why do you need it",
            "rather not say",
            "hold on",
            "ok",
            "thanks",
            "hello",
            "skip",
        ],
        *[
            "不知道",
            "我忘了",
            "等一下",
            "好的",
            "same as before",
            "I'm not sure",
            "I'm busy",
            "who cares",
            "暂时不提供",
            "tomorrow",
            "Ann or Bob",
            "12345",
            "???",
        ],
        *[
            "I want to talk to a person",
            "I Don't Know",
            "n/a",
            "no",
            "it's under my wife's name",
            "我不想告诉你",
            "not Ann",
        ],
    ],
    "reason": ["I don't know", "Not sure yet.", "let me check", "不清楚", "ok", "hi", "Sorry, I can't remember"],
    "email": ["not ann@example.com", "ann@example.com or bob@example.com", "ann@example.com is my old one"],
    "booking": ["thanks", "please", "forgot", "I lost it, sorry", "not ABC123"],
    "check_in": [
        *[
            "the day before 5 March",
            "after 5 March",
            "28 to 3 March",
            "5 or 6 March",
            "not tomorrow",
            "next week",
            "March",
            "by Friday",
        ],
        *["03/04", "next Friday", "Thursday 8 January", "31 February", "2 Jan", "5 March and 8 March", "2027-03-055"],
        *["明天或者后天", "3月5日之前", "不是明天", "a week after tomorrow", "the second one", "any day except Monday"],
    ],
}
KNOWN = {"amount": 120, "breakfast": True}


@pytest.mark.parametrize(("asked", "text"), [(asked, text) for asked in TAKEN for text in TAKEN[asked]])
def test_a_whole_answer_is_taken_and_changes_nothing_else(asked, text):
    value = Decimal(TAKEN[asked][text]) if asked == "amount" else TAKEN[asked][text]
    reading = answer(asked, text, KNOWN)
    assert (reading.values, reading.unclear) == ({asked: value}, {})


@pytest.mark.parametrize(("asked", "text"), [(asked, text) for asked in REFUSED for text in REFUSED[asked]])
def test_part_of_an_answer_is_never_taken(asked, text):
    reading = answer(asked, text, {"amount": 120} if asked == "breakfast" else {})
    assert reading.values == {}
    assert not reading.dropped


def test_a_word_that_the_rules_do_not_know_leaves_the_answer_to_the_model():
    answers = [(asked, text) for asked in ("amount", "guests", "room", "breakfast", "email") for text in TAKEN[asked]]
    for (asked, text), word in itertools.product(answers, ["unless", "zorp", "除非"]):
        for changed in (f"{word} {text}", f"{text} {word}"):
            reading = answer(asked, changed)
            assert (reading.values, reading.plain) == ({}, False), changed


STAY = {"check_in": "2027-03-05", "check_out": "2027-03-08"}


@pytest.mark.parametrize(
    "text",
    [
        *["from 5 March to 8 March", "5 March - 8 March", "5 to 8 March", "March 5-8", "5-8 March", "3月5日到8日"],
        *["从3月5日至3月8日", "5 March until the 8th", "check out 8 March, check in 5 March", "3月5日入住，3月8日退房"],
        *["5 March check out 8 March", "2027-03-05 to 2027-03-08", "from March 5th to March 8th, 2027"],
    ],
)
def test_a_range_fills_its_start_and_its_end(text):
    assert answer("check_in", text).values == STAY


@pytest.mark.parametrize(
    ("asked", "known", "text", "values"),
    [
        ("check_out", {"check_in": "2027-03-05"}, "Sorry, I meant 6 March", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "actually 6 March", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "no, the 6th of March", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "不对，是3月6日", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "6 March, not 5 March", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "the 8th", {"check_out": "2027-03-08"}),
        ("guests", STAY, "change check out to 9 March", {"check_out": "2027-03-09"}),
        ("guests", STAY, "actually from 6 March to 9 March", {"check_in": "2027-03-06", "check_out": "2027-03-09"}),
        ("amount", {"guests": 2}, "wait, make it 3", {"guests": 3}),
        ("amount", {"guests": 2}, "change 2 to 3", {"guests": 3}),
        ("amount", {"guests": 2}, "Can you make it 3 guests?", {"guests": 3}),
        ("amount", {"guests": 2}, "把人数改成3", {"guests": 3}),
        ("guests", {}, "$50", {"amount": 50}),
        ("check_out", {"check_in": "2027-03-05"}, "make it the 6th", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2027-03-05"}, "不是5号，是6号", {"check_in": "2027-03-06"}),
        ("check_out", {"check_in": "2028-03-05"}, "hang on, it's 6 March", {"check_in": "2028-03-06"}),
        ("breakfast", {"guests": 2}, "no, make it 3", {"guests": 3}),
        ("amount", {"guests": 2}, "sorry, $30", {"amount": 30}),
        ("name", {"guests": 2}, "actually 3 people", {"guests": 3}),
        ("name", {"room": "suite"}, "the double instead", {"room": "double"}),
        ("reason", {"name": "Ann"}, "Sorry, my name is Anne", {"name": "Anne"}),
        ("name", {"breakfast": True}, "actually no breakfast", {"breakfast": False}),
        ("breakfast", {"guests": 2}, "no, 3 guests", {"guests": 3}),
        ("check_in", {}, "5 March 12 guests", {"check_in": "2027-03-05", "guests": 12}),
    ],
)
def test_a_value_goes_to_the_field_that_it_is_about(asked, known, text, values):
    reading = answer(asked, text, known)
    assert (reading.values, reading.unclear) == (values, {})


@pytest.mark.parametrize(
    ("asked", "known", "text", "again"),
    [
        ("guests", STAY, "sorry, I meant 6 March", {"check_in", "check_out"}),
        ("check_out", {"check_in": "2027-03-05"}, "sorry, 6 March", {"check_in", "check_out"}),
        ("reason", {"name": "Ann"}, "Sorry, I meant Anne", {"name"}),
        ("reason", {"name": "Ann"}, "说错了，是李四", {"name"}),
        ("check_out", {"check_in": "2027-03-05"}, "in 3 days", {"check_out"}),
        ("check_out", {"check_in": "2027-03-05"}, "2 January", {"check_out"}),
        ("guests", {"room": "suite"}, "change the suite", {"room"}),
        ("guests", {"room": "suite"}, "not the suite", {"room"}),
        ("name", {"amount": 5}, "the amount is wrong", {"amount"}),
        ("reason", {"amount": 5}, "actually it was more like 60", {"reason"}),
    ],
)
def test_a_correction_that_cannot_be_placed_asks_again(asked, known, text, again):
    reading = answer(asked, text, known)
    assert (reading.values, set(reading.unclear)) == ({}, again)


def test_after_a_refused_answer_a_correction_is_another_try():
    reading = answer("check_out", "sorry, I meant 8 March", {"check_in": "2027-03-05"}, is_retry=True)
    assert reading.values == {"check_out": "2027-03-08"}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("I want to book a suite from 5 March to 8 March for 2 people", {**STAY, "room": "suite", "guests": 2}),
        ("Yes, I want to book a room with breakfast", {}),
        ("no problem", {}),
        ("I stayed in the suite last year and want to book again", {}),
        ("Book a room, not the suite", {}),
        ("I want to book a room under $200", {}),
        ("My policy is P-1001, and my dog ate $50", {"policy_id": "P-1001"}),
        ("My old policy P-1001 has expired", {}),
        ("我要预订，3月5日到3月8日，两个人", {**STAY, "guests": 2}),
    ],
)
def test_the_opening_message_gives_only_what_it_plainly_says(text, values):
    assert answer(None, text).values == values


def test_a_choice_can_be_made_by_its_place_in_the_question_and_can_be_any_word():
    schema = {"properties": {"action": {"enum": ["keep", "cancel", "A"]}}}
    assert answer("action", "the second one", schema=schema, question="Cancel, keep or 'A'?").values == {
        "action": "keep"
    }
    assert answer("action", "the second one", schema=schema, question="What now?").values == {}
    assert answer("action", "cancel", schema=schema).values == {"action": "cancel"}
    assert answer(None, "I want a refund", schema=schema).values == {}


def test_money_is_taken_only_in_the_unit_of_the_field():
    schema = {"properties": {"fee_cents": {"type": "integer"}, "price": {"type": "number", "description": "In USD"}}}
    assert answer("fee_cents", "50 cents", schema=schema).values == {"fee_cents": 50}
    assert answer("price", "$5", schema=schema).values == {"price": 5}
    assert answer("price", "5 euros", schema=schema).unclear == {"price": "amount"}


@pytest.mark.parametrize(
    ("asked", "text", "pointed", "values"),
    [
        ("amount", "only 50 cents, sadly", {"amount": "50"}, {"amount": Decimal("0.5")}),
        ("amount", "roughly two hundred", {"amount": 200}, {"amount": 200}),
        ("amount", "not 50, far more", {"amount": "50"}, {}),
        ("check_in", "hopefully the day after tomorrow", {"check_in": "tomorrow"}, {"check_in": "2027-01-08"}),
        ("check_in", "the day before 5 March", {"check_in": "the day before 5 March"}, {}),
        ("check_in", "the day before 5 March", {"check_in": "5 March"}, {}),
        ("room", "anything but the suite", {"room": "suite"}, {}),
        ("room", "not the suite", {"room": "suite"}, {}),
        ("room", "the biggest you have", {"room": "suite"}, {"room": "suite"}),
        ("name", "I don't know", {"name": "I don't know"}, {}),
        ("breakfast", "we'd love some eggs", {"breakfast": True}, {"breakfast": True}),
        ("breakfast", "no, we sleep late", {"breakfast": True}, {}),
        (None, "Yes, a room with breakfast", {"breakfast": True}, {}),
        ("guests", "yes", {"breakfast": True}, {}),
    ],
)
def test_what_a_model_points_at_is_read_whole(asked, text, pointed, values):
    form = Form(HOTEL, {}, asked, WEDNESDAY)
    assert read_model_answer(form, message(text), {"values": pointed}).values == values
