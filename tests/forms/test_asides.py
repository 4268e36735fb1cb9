"""A short request is not the name that was asked for."""

import pytest

from perdure.forms.fields import Field
from perdure.forms.texts import read_text
from tests.forms.hotel import answer

FOR_A_PERSON = (
    "Human please|Live agent|a real person, thanks|Representative!|Speak to operator|人工|真人客服|请转接人工"
)
FOR_A_SERVICE = (
    "Customer service|CUSTOMER SUPPORT|Refund please|Refund Please|Manager|Cancel booking|Track order|Order status"
    "|Money back|I want a refund|Change my flight|Main menu|客服|退款|申请退款|查订单|投诉|找经理"
)
NAMES = (
    "Will Human|Grace|Bill|Will|Ann Price|Robert Service|Page|Chase|Mark Booker|My An|Person|Hope Agent|Dee Manager"
    "|Acme Support Ltd|Change Healthcare|王经理|任工|余额宝|查理|来福|方真|安心"
)


@pytest.mark.parametrize("text", f"{FOR_A_PERSON}|{FOR_A_SERVICE}".split("|"))
def test_a_request_in_place_of_a_name_is_about_something_else(text):
    reading = answer("name", text)
    assert (reading.values, reading.aside) == ({}, True)
    # A model that points at these words gets no value from them either.
    assert read_text(Field("name", {"type": "string"}), text) is None


@pytest.mark.parametrize("name", NAMES.split("|"))
def test_a_name_with_a_word_of_a_request_is_taken(name):
    assert answer("name", name).values == {"name": name}


def test_a_name_is_taken_beside_a_courtesy_or_a_label():
    assert answer("name", "Bill please").values == {"name": "Bill"}
    assert answer("name", "My name is Manager").values == {"name": "Manager"}


@pytest.mark.parametrize("text", FOR_A_PERSON.split("|"))
def test_asking_for_a_person_answers_no_open_question(text):
    assert answer("reason", text).aside


@pytest.mark.parametrize(
    ("field", "text"), [("reason", "Customer service"), ("reason", "退款"), ("username", "support")]
)
def test_a_service_can_be_the_answer_where_no_name_is_asked_for(field, text):
    assert answer(field, text, schema={"properties": {field: {"type": "string"}}}).values == {field: text}
