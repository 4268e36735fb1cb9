"""Reading a yes or a no. The examples here are model-written and model-labelled."""

import itertools
import json
import time

import pytest

from perdure.forms.agreement import Agreement, read_agreement
from tests.support import DATA, needs_data

YES = [
    *["You got that right", "Brilliant, thanks", "That'd work", "Yes, the information is correct", "Perfect for me"],
    *["yes", "Yes please!", "OK", "sure, go ahead", "That's right, thanks.", "no problem", "Sounds good to me", "👍"],
    *[
        "Yes, cancel it",
        "ＹＥＳ",
        "I confirm",
        "好的",
        "没问题",
        "可以，谢谢",
        "是的，没错",
        "确认取消",
        "嗯嗯，好",
        "行",
    ],
]
NO = [
    *["no", "No thanks", "ok no", "yeah, no", "nope", "That's not right", "please don't", "of course not"],
    *["不", "不要", "不用了，谢谢", "不对", "不可以", "算了", "没有", "好，不要了", "当然不"],
]
HEDGED = [
    *["Yes, I want the Paris location", "yes, I'd like the member price"],
    *[
        "yes, do it later",
        "yes, do the other",
        "yes, will it be free",
        "I want that changed",
        "good for you",
        "great, but",
    ],
    *[
        "yes, I want the suite",
        "yes, I'd like a lower price",
        "Yes, I need the name changed",
        "yes, check the name again",
    ],
    *["Yes, do the refund", "yes, can I bring it back?", "Yes, I want a different address", "yes, is it too late?"],
    *["yes, let me know the price and I will confirm", "Sure, tell me the fee so I can choose", "ok when", "ok, who?"],
    *["Yes, tell me the total and wire it to Bob", "Great, what a mess", "yes, give me the lowest price"],
    *["没问题吧", "可以吧", "是吧", "需要确认", "没问题，我问问老公多少钱", "对，你是什么人"],
    *["Ok wait, do not cancel yet", "sure, but only if it is free", "yes, but the other booking", "yes?", "ok...", ""],
    *["yes tomorrow", "Yes, for 3 people", "yes if it's free", "ok let me think", "yes, after I ask my wife", "ok?!"],
    *["Yes, can you make it Friday?", "ok, how about Friday?", "yes, what about the other one?", "Yes, are you sure?"],
    *[
        "Ok, is there a fee?",
        "yes, which booking?",
        "Sure, tell me the price first",
        "yeah right",
        "I'm good",
        "thanks",
    ],
    *["Yes. What's the address? My wife will decide.", "yes, when I get home", "yes, is it possible to get two?"],
    *[
        "ok, why?",
        "I guess",
        "probably yes",
        "yes and no",
        "no, go ahead",
        "not sure",
        "no idea",
        "yesterday",
        "yes 👎",
    ],
    *["ok cancel that", "Yes, keep it", "correct the date", "that's okay", "yes, what's the fee, I might not want it"],
    *["is that right", "okay, what happens if I refuse?", "sure, send it to my new address", "Yes, do you have blue?"],
    *[
        "有问题",
        "好的，等一下",
        "可以，但是要免费",
        "好，先别取消",
        "是吗",
        "是吗？",
        "好像不对",
        "可以吗",
        "好贵",
        "要多少钱",
    ],
    *[
        "对，不过是另一个订单",
        "行，改成明天",
        "好的，如果免费的话",
        "嗯……",
        "好了好了",
        "不确定",
        "不知道",
        "是不是",
        "对不起",
    ],
    *[
        "好的，能换成周五吗？",
        "好，要手续费吗",
        "确认一下",
        "要考虑",
        "有点贵",
        "可以退多少",
        "需要多久",
        "对方是谁",
        "有什么区别",
    ],
    *["sure, is it free?", "Yes, is it the Paris booking?", "yes, what is this?", "可以，有手续费吗"],
    *["好什么好", "行李多少钱", "是什么", "有停车场吗", "确认什么", "是哪里"],
]


@pytest.mark.parametrize(("text", "verdict"), [*((text, "yes") for text in YES), *((text, "no") for text in NO)])
def test_a_bare_answer_leaves_nothing_over(text, verdict):
    assert read_agreement(text) == Agreement(verdict, "")


@pytest.mark.parametrize(
    ("text", "verdict", "rest"),
    [
        ("Yes, what's the address?", "yes", "what's the address?"),
        ("That works. Can you tell me if they have wifi?", "yes", "Can you tell me if they have wifi?"),
        ("好的，地址在哪里？", "yes", "地址在哪里？"),
        ("没问题，多久能到账", "yes", "多久能到账"),
        ("No, make it Friday", "no", "make it Friday"),
        ("不对，是周五", "no", "是周五"),
    ],
)
def test_the_rest_is_kept_as_it_was_written(text, verdict, rest):
    assert read_agreement(text) == Agreement(verdict, rest)


@pytest.mark.parametrize("text", HEDGED)
def test_a_hedged_answer_is_unclear(text):
    assert read_agreement(text) == Agreement("unclear", text)


def test_no_yes_outweighs_a_reservation_on_either_side_of_it():
    reservations = [
        "wait",
        "not yet",
        "only the first",
        "on Friday",
        "my boss must sign",
        "等等",
        "明天再说",
        "换一个",
        "no",
    ]
    for yes, reservation, pause in itertools.product(YES, reservations, [" ", ", ", ". ", "，", "\n"]):
        for text in (yes + pause + reservation, reservation + pause + yes):
            assert read_agreement(text).verdict != "yes", text


@pytest.mark.parametrize(
    ("text", "question", "verdict"),
    [
        ("ok, cancel it", "Cancel booking AB12?", "yes"),
        ("ok, cancel it", "Pay 300 to Ann?", "unclear"),
        ("yes, cancel it", "Pay 300 to Ann?", "unclear"),
        ("ok, book it", "Cancel booking AB12?", "unclear"),
        ("好的，取消吧", "要取消订单吗？", "yes"),
        ("好的，取消吧", "要支付 300 元吗？", "unclear"),
        ("没问题", "设备有问题吗？", "unclear"),
    ],
)
def test_an_answer_that_names_an_action_must_name_the_one_asked_about(text, question, verdict):
    assert read_agreement(text, question).verdict == verdict


@pytest.mark.parametrize("text", ["yes " * 500_000, "ok " * 199, "yes, " + "cost and " * 65, "yes, " + "and " * 148])
def test_a_long_message_is_read_quickly(text):
    started = time.process_time()
    assert read_agreement(text + "x?").verdict == "unclear"
    assert time.process_time() - started < 0.5


@needs_data("confirmations")
def test_on_the_public_set_no_refusal_is_a_yes_and_most_agreements_are():
    rows = [json.loads(line) for line in (DATA / "confirmations" / "replies.jsonl").read_text().splitlines()]
    taken = [row for row in rows if read_agreement(row["reply"], row["question"]).verdict == "yes"]
    assert [row["reply"] for row in taken if not row["agrees"]] == []
    assert len(taken) >= 0.8 * sum(row["agrees"] for row in rows)


REFUND = "I can refund $39.90 for order A1001. Shall I go ahead?"
CHINESE_REFUND = "订单 A1001 可退款 $39.90。确认要退款吗？"


@pytest.mark.parametrize(
    ("question", "text"),
    [
        *[(REFUND, text) for text in ("refund it", "Just refund it, thanks", "please refund")],
        *[(CHINESE_REFUND, text) for text in ("退吧", "那就退了吧", "帮我退款")],
        ("Book a table for two?", "book it"),
    ],
)
def test_ordering_the_action_that_was_offered_agrees(question, text):
    assert read_agreement(text, question) == Agreement("yes", "")


@pytest.mark.parametrize(
    ("question", "text"),
    [
        *[(REFUND, text) for text in ("refund it?", "refund it...", "refund", "refund it later", "refund the mixer")],
        *[(REFUND, text) for text in ("cancel it", "order it", "don't refund it", "sorry, refund that")],
        *[(CHINESE_REFUND, text) for text in ("退吗", "退不退", "别退", "退一半", "退出", "取消吧", "退订")],
        ("Cancel booking X1?", "cancel it"),
        ("Pay $50, which is refundable?", "refund it"),
        ("Close the case without a refund?", "refund it"),
        ("确认放弃退款吗？", "退吧"),
        ("Is that right?", "book it"),
    ],
)
def test_an_action_that_may_mean_something_else_does_not_agree(question, text):
    assert read_agreement(text, question).verdict != "yes"
