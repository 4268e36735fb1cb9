"""Messages that correct the last request, or ask on about it. The demo's tests use a real classifier."""

import pytest

from perdure.forms.typos import Speller
from perdure.rag.intents.conversation import carried_intent, corrected_intent
from perdure.rag.intents.corrections import replacement_in
from perdure.rag.search.history import Utterance

WORDS = {"refund": {"refund", "the", "mixer", "kettle", "0"}}


async def by_keyword(text):
    intents = {"refund how long": "refund_time", "refund": "refund", "warranty": "question"}
    found = (intent for words, intent in intents.items() if all(word in text for word in words.split()))
    return {"intent": next(found, None), "confidence": 1}


def conversation(*texts):
    return tuple(Utterance("assistant" if at % 2 else "user", text) for at, text in enumerate(texts))


@pytest.mark.parametrize(
    ("text", "thing"),
    [
        ("oh wait no, wrong one. I meant the mixer", "mixer"),
        ("not that one, A1002", "a1002"),
        ("Not the kettle, the stand mixer please", "stand mixer"),
        ("could you do the mixer instead?", "mixer"),
        ("ugh, silly me, I mean the kettle", "kettle"),
        ("哦不对，是搅拌机", "搅拌机"),
        ("不是水壶，是咖啡机", "咖啡机"),
        ("换成搅拌机吧", "搅拌机"),
        ("wrong one", ""),
        ("不是这个", ""),
    ],
)
def test_a_correction_gives_what_was_meant(text, thing):
    assert replacement_in(text) == thing


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "no thanks",
        "wait",
        "no, keep it",
        "no, not the mixer",
        "sorry, where is the mixer?",
        "the mixer",
        "不，不退了",
        "等一下",
    ],
)
def test_a_refusal_or_a_request_is_no_correction(text):
    assert replacement_in(text) is None


async def test_a_correction_takes_the_intent_of_the_request_behind_any_answers():
    history = conversation("refund", "The kettle or the mixer?", "kettle", "Sure?", "no, the mixer", "Sure?")
    for text in ("sorry, I meant A1002", "no, the other one", "actually the toaster"):
        assert await corrected_intent(by_keyword, text, history, WORDS) == {"intent": "refund", "confidence": 0.7}
    for text in ("no, I meant the warranty", "no, bye"):
        assert await corrected_intent(by_keyword, text, history, WORDS) is None
    assert await corrected_intent(by_keyword, "no, the mixer", (), WORDS) is None


async def test_a_question_with_no_subject_is_read_with_the_last_request():
    history = conversation("refund the kettle", "Shall I?", "yep go for it", "Done.")
    assert (await carried_intent(by_keyword, "ok how long will that take", history))["intent"] == "refund_time"
    assert await carried_intent(by_keyword, "how long is the Nile", history) is None


def test_a_vowel_is_mended_only_by_ear_and_in_a_long_word():
    known = ["warranty batter Francis"]
    assert Speller(known, by_ear=True).corrected("warrenty better") == "warranty better"
    assert Speller(known).corrected("Frances") == "Frances"
