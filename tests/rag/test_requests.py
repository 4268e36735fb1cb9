"""Finding each request in a message. The demo's tests do the same on a real classifier."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.rag.intents.requests import clauses_of, find_requests, is_verbatim, wording_of


async def by_keyword(texts):
    intents = [next((word for word in ("refund", "ship", "hi") if word in text.lower()), None) for text in texts]
    return [
        {"intent": intent, "confidence": 0.5 if "maybe" in text else 1}
        for intent, text in zip(intents, texts, strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("Where is A1? Also, refund $1,200.50 and stop", ["Where is A1? ", "Also, refund $1,200.50 ", "and stop"]),
        ("运费多少另外水壶到了吗？", ["运费多少", "另外水壶到了吗？"]),
        ("a, " * 9, ["a, " * 9]),
    ],
)
def test_a_message_is_cut_at_punctuation_and_linking_words(text, clauses):
    assert clauses_of(text) == clauses


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["and", " ", ",", "?", "，", "另外", "ship", "退", "\n"])).map("".join))
def test_cutting_loses_nothing(text):
    assert "".join(clauses_of(text)) == text


@pytest.mark.parametrize(
    ("text", "requests"),
    [
        ("Hi! Refund the pan, and do you ship? Bye", ["Hi! Refund the pan,", "and do you ship? Bye"]),
        ("If I refund the pan, do you ship another?", ["If I refund the pan, do you ship another?"]),
        ("Refund the pan and ship it", ["Refund the pan", "and ship it (refund the pan)"]),
        ("Hi, maybe a refund", []),
    ],
)
async def test_a_clause_that_is_no_clear_request_stays_with_one(text, requests):
    assert [said for said, _ in await find_requests(by_keyword, text, ["refund", "ship"])] == requests


def test_only_the_wording_of_an_example_that_is_no_question_is_verbatim():
    wordings = {wording_of(text) for text in ("Refund order A1", "Can A1 be refunded?", "A1 能退款吗", "退款 A1")}
    assert all(is_verbatim(text, wordings) for text in ("please REFUND order #B22, thanks!", "请退款B22。"))
    others = (
        "Refund order A1?|Can A1 be refunded?|can A1 be refunded|A1 能退款吗|Don't refund order A1|Refund order A1 ❌"
    )
    assert not any(is_verbatim(text, wordings) for text in [*others.split("|"), '"Refund order A1"', ""])
