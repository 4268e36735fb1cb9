"""Whether a message takes a request back."""

import pytest

from perdure.forms.withdrawal import read_handover_withdrawal, read_withdrawal

REFUND = (["refund_order"], "Refund order A1002")


@pytest.mark.parametrize(
    ("reading", "texts"),
    {
        "bare": [
            "wait, cancel that",
            "Never mind!",
            "never mind, I'll keep it",
            "Actually, I changed my mind. Sorry",
            "oh no, stop",
            "I don't want it anymore",
            "can you cancel that?",
            "算了，不用了",
            "等等，取消吧",
        ],
        "named": [
            "cancel the refund",
            "Don’t refund it",
            "I no longer need the refund for order A1002, thanks",
            "不要退款了",
            "把退款申请取消吧，我改主意了",
            "取消A1002的退款",
        ],
        "any": ["Please withdraw my request", "请帮我撤回申请"],
        "unsure": ["cancel it?", "cancel the refund, I found another flight", "cancel the refund, if it is slow"],
        "hinted": ["never mind, where is my other order?"],
        None: [
            "",
            "wait",
            "no",
            "thanks",
            "don't cancel that",
            "do not cancel the refund",
            "cancel the order",
            "cancel the refund of A1003",
            "cancel that if it takes over a day",
            "how do I cancel it?",
            "can I cancel it?",
            "never mind the delay, refund it",
            "不要取消",
            "可以取消吗",
            "取消订单",
            "cancel " * 100,
        ],
    }.items(),
)
def test_only_a_message_that_is_all_withdrawal_is_one(reading, texts):
    assert {text: read_withdrawal(text, *REFUND) for text in texts} == dict.fromkeys(texts, reading)


def test_of_a_cancellation_cancel_it_may_only_ask_again():
    texts = ("cancel it", "取消", "wait, don't cancel", "别取消", "never mind", "withdraw my request")
    readings = [read_withdrawal(text, ["cancel_booking"], "Cancel my flight") for text in texts]
    assert readings == ["unsure", "unsure", "named", "named", "bare", "any"]


def test_a_request_is_named_by_its_tools_verb_or_as_one_for_a_person():
    assert read_withdrawal("cancel the upgrade", ["upgrade_seat"], "Business, please") == "named"
    texts = ("I don't need a human", "不用人工了", "cancel my request for a person", "cancel the refund", "a person")
    assert [read_handover_withdrawal(text) for text in texts] == ["named", "named", "named", None, None]
