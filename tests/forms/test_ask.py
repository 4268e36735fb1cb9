"""The `ask` node over several turns."""

import json

import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.testing import until
from tests.support import fresh, transcript, upload, write_app

TOOLS = '''
from datetime import date
from decimal import Decimal
from pydantic import BaseModel, Field
from perdure import FileId, tool

opened = []

class Expense(BaseModel):
    amount: Decimal = Field(gt=0, description="The amount")
    day: date
    receipt: FileId

class Stay(BaseModel):
    name: str
    check_in: date
    check_out: date
    breakfast: bool

@tool
def open_ticket() -> int:
    """Has an effect."""
    opened.append(1)
    return len(opened)
'''
APP = """
name: forms
chat: main
flows:
  main:
    nodes:
      ticket: {tool: open_ticket}
      details: {ask: Expense, questions: {day: {en: "Which day?", zh: "哪一天？"}}}
      filed: {start: pay, with: "{{ details }}"}
      thanks: {reply: "Ticket {{ ticket }} for '{{ input.content }}': {{ details.amount }} on {{ details.day }}."}
      stay:
        ask: Stay
        model: false
        questions:
          check_in: "{{ values.name }}, when does the {{ input.content }} begin{{ values.check_in }}?"
          check_out: "{{ 1 / (values.name | length - 3) and '' }}"
      booked: {reply: "{{ stay.name }}: {{ stay.check_in }} to {{ stay.check_out }}, {{ stay.breakfast }}."}
      other: {reply: "We open at nine."}
    edges:
      - {from: input, to: ticket, when: "'claim' in input.content"}
      - {from: input, to: other, when: "'claim' not in input.content and 'stay' not in input.content"}
      - {from: input, to: stay, when: "'stay' in input.content"}
      - {from: stay, to: booked}
      - {from: ticket, to: details}
      - {from: details, to: filed}
      - {from: filed, to: thanks}
  pay:
    input: Expense
    nodes:
      check: {review: adjusters, with: "{{ input }}"}
      told: {reply: "Paid {{ input.amount }}."}
    edges: [{from: input, to: check}, {from: check, to: told}]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_app(tmp_path_factory.mktemp("forms"), APP, TOOLS)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def app(request, start, folder):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(folder, database_url=url, idle_timeout=0.5) as served:
        yield served


def talk(app, name):
    def say(content):
        turn = app.say(name, content, user="demo")
        assert turn["status"] == "completed", turn
        return turn["reply"]["content"]

    return say


def test_values_are_collected_through_corrections_and_side_questions_and_the_outcome_comes_back(app, model):
    say = talk(app, name := fresh())
    assert say("A claim, please") == "Please tell me this: The amount."
    assert say("When do you open?") == "We open at nine.\n\nPlease tell me this: The amount."
    assert say("-5").startswith("That does not fit: Input should be greater than 0.")
    assert say("1.2万") == "哪一天？"
    assert "2027年1月31日" in say("01/02/2027")
    assert say("2027年1月2日") == "请上传：receipt。"
    assert say("Sorry, the amount is 300.50") == "Please attach this: receipt."
    done = say([{"type": "file", "file": (file := upload(app, b"x"))}])
    assert done.endswith("for 'A claim, please': 300.50 on 2027-01-02.")
    assert say("hello") == "We open at nine."

    (review,) = until(lambda: app.get("/v1/reviews", conversation_id=name)["data"])
    assert review["values"] == {"amount": 300.5, "day": "2027-01-02", "receipt": file}
    until(lambda: "completed" in str(app.wait(workflow_status(app, name))).lower())
    app.decide(review, "approve")
    notice = until(lambda: (last := transcript(app, name)[-1])["type"] == "notice" and last)
    assert (notice["content"], notice["metadata"]["run_id"]) == ("Paid 300.50.", review["run_id"])

    # The tool before the questions ran once for all those turns.
    again = talk(app, fresh())([{"type": "text", "text": "claim $1 for 2027-01-01"}, {"type": "file", "file": file}])
    assert int(again.split()[1]) == int(done.split()[1]) + 1


async def workflow_status(app, name):
    async for run in app.stack.temporal.list_workflows(f"WorkflowId STARTS_WITH 'default:demo:{name}:'"):
        return run.status.name
    return None


def test_the_user_can_give_up(app, model):
    say = talk(app, fresh())
    say("claim")
    assert say("never mind") == "All right, I have dropped that."
    assert say("12") == "We open at nine."


def test_a_model_reads_what_the_rules_cannot(app, model):
    say = talk(app, fresh())
    say("claim")
    model.script(json.dumps({"values": {"amount": "45", "day": "2 Jan 2027"}}))
    assert say("Two taxis, 20 and 25, so 45 altogether, on 2 Jan 2027") == "Please attach this: receipt."


def test_a_fork_carries_the_open_question(app, model):
    say = talk(app, name := fresh())
    for text in ("claim", "10", "2027-01-02"):
        say(text)
    fork = app.post(f"/v1/conversations/{name}/fork", turn=2)["id"]
    assert talk(app, fork)("2026-12-24") == "Please attach this: receipt."
    file = [{"type": "file", "file": upload(app, b"x")}]
    assert [talk(app, each)(file)[-11:] for each in (name, fork)] == ["2027-01-02.", "2026-12-24."]


def test_a_question_is_a_template_and_an_answer_is_not(app):
    say = talk(app, fresh())
    say("stay {{ 6 * 7 }}")
    assert say("I don't know").endswith("Please tell me this: name.")
    assert say("Ann {{ input }}") == "Ann {{ input }}, when does the stay {{ 6 * 7 }} begin?"


def test_a_correction_and_a_second_try_each_reach_their_own_field(app):
    say = talk(app, fresh())
    say("stay")
    say("Ann")
    # For this name the app's question divides by zero.
    assert say("5 March 2031") == "Please tell me this: check out."
    assert say("Sorry, I meant 6 March") == "Please tell me this: check out."
    assert say("8 or 9 March").startswith("I can't be sure which day")
    assert say("Sorry, I meant 9 March") == "Please answer yes or no: breakfast."
    assert say("ok no") == "Ann: 2031-03-06 to 2031-03-09, false."


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ values.nam }}", "cannot produce a field 'nam'"),
        ("{{ thanks }}", "not upstream"),
        ("{{ x", "not valid Jinja"),
    ],
)
def test_a_mistake_in_a_question_is_found_before_the_app_runs(tmp_path, template, cause):
    with pytest.raises(BadApp, match=cause):
        load_app(write_app(tmp_path, APP.replace("{{ values.name }}", template), TOOLS))
