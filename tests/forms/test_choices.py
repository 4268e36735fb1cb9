"""An `ask` whose choices come from an earlier node, and replies that add to each other."""

import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from tests.support import fresh, write_app

TOOLS = '''
from pydantic import BaseModel
from perdure import tool

class Trip(BaseModel):
    number: int
    city: str

@tool(effect="read")
def list_trips() -> list[Trip]:
    """The trips."""
    return [Trip(number=71, city="Rome"), Trip(number=72, city="New York")]
'''
APP = """
name: trips
chat: main
flows:
  main:
    nodes:
      hello: {reply: Hello.}
      trips: {tool: list_trips}
      which:
        ask: {type: object, properties: {trip: {type: integer}}, required: [trip]}
        choices: {trip: {from: "{{ trips }}", value: number, names: [city]}}
        insist: false
      shown: {reply: "Trip {{ which.trip + 0 }}.", append: true}
      other: {reply: We open at nine.}
    edges:
      - {from: input, to: hello, when: "'show' in input.content"}
      - {from: input, to: other, when: "'show' not in input.content"}
      - {from: hello, to: trips}
      - {from: trips, to: which}
      - {from: which, to: shown}
"""
QUESTION = "Hello.\n\nPlease choose one for this: trip (71 Rome, 72 New York)."


@pytest.fixture(scope="module")
def replies(start, tmp_path_factory):
    with start(write_app(tmp_path_factory.mktemp("trips"), APP, TOOLS), None) as app:

        def replies(*messages):
            conversation = fresh()
            return [app.say(conversation, message)["reply"]["content"] for message in messages]

        yield replies


@pytest.mark.parametrize("answer", ["the second one", "new york please", "72", "2"])
def test_the_question_lists_the_items_and_what_was_said_before_it_is_not_said_again(replies, answer):
    assert replies("show a trip", answer) == [QUESTION, "Trip 72."]


def test_an_item_that_the_message_or_the_conversation_names_is_not_asked_for(replies):
    said = replies("show Rome", "show it again", "show the other one")
    assert said == ["Hello.\n\nTrip 71.", "Hello.\n\nTrip 71.", QUESTION]


def test_a_value_that_was_not_offered_is_not_taken_even_as_data(replies):
    *_, refused, taken = replies("show a trip", [{"type": "data", "data": {"trip": 99}}], "Rome")
    assert refused.startswith("I can't be sure which one") and taken == "Trip 71."


def test_without_insisting_a_change_of_subject_closes_the_question(replies):
    assert replies("show a trip", "when do you open?", "Rome")[1:] == ["We open at nine."] * 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("names: [city]", "names: [town]", "no field 'town'"),
        ("choices: {trip:", "choices: {tour:", "tour"),
        ('"{{ trips }}"', '"{{ hello.content }}"', "takes a list"),
    ],
)
def test_a_slip_in_the_choices_is_found_by_the_check(tmp_path, old, new, cause):
    with pytest.raises(BadApp, match=cause):
        load_app(write_app(tmp_path, APP.replace(old, new), TOOLS))
