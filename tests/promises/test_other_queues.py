"""A key for some queues is not shown what another queue reviewed, though it reaches the same run."""

import pytest

from perdure.testing import Call
from tests.support import fresh, key, write_app

APP = """
name: office
chat: desk
roles:
  clerk: {instructions: You are clerk., tools: [wire]}
flows:
  desk:
    nodes:
      check: {review: adjusters, with: {about: OWN-VALUE}}
      clerk: {role: clerk}
      vet: {review: hr, with: {about: OTHER-VALUE}}
      started: {start: filing, with: {text: "{{ vet.values.about }}"}}
      published: {publish: note.due, with: {text: "{{ vet.values.about }}"}}
    edges:
      - {from: input, to: vet, when: input.content == 'vet'}
      - {from: vet, to: started}
      - {from: vet, to: published}
      - {from: input, to: check, when: input.content == 'check'}
      - {from: input, to: clerk, when: input.content == 'pay'}
  filing:
    subscribes: [note.due]
    nodes: {filed: {tool: file_note, with: {text: "{{ input.text }}"}}}
    edges: [{from: input, to: filed}]
    output: "{{ filed }}"
  personnel:
    nodes: {vet: {review: hr, with: {about: OTHER-VALUE}}}
    edges: [{from: input, to: vet}]
    output: "{{ vet }}"
  direct:
    nodes:
      first: {review: adjusters, with: {about: OWN-VALUE}}
      second: {review: hr, with: {about: OTHER-VALUE}}
      filed: {tool: file_note, with: {text: "{{ second.values.about }} {{ second.comment }}"}}
    edges: [{from: input, to: first}, {from: first, to: second}, {from: second, to: filed}]
    output: "{{ filed }}"
  nested:
    nodes:
      first: {review: adjusters, with: {about: OWN-VALUE}}
      second: {flow: personnel}
    edges: [{from: input, to: first}, {from: first, to: second}]
"""
TOOLS = '''
from perdure import Approval, tool


@tool(approval=Approval("directors", when="to != 'SMALL-VALUE'"))
def wire(to: str) -> str:
    """Pays."""
    return to


@tool(effect="read")
def file_note(text: str) -> str:
    """Files a note."""
    return text
'''
SECRETS = ("OTHER-VALUE", "OTHER-COMMENT")


@pytest.fixture(scope="module")
def office(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    write_app(folder, APP, TOOLS)
    with start(folder) as served:
        yield served


def read(office, headers, paths):
    replies = [office.http.get(path, headers=headers) for path in paths]
    assert {reply.status_code for reply in replies} == {200}
    return "".join(reply.text for reply in replies)


def decide(office, run, decision, comment):
    office.decide(office.reviews(run)[0], decision, comment=comment)
    return office.settled(run)


def views_of(run_id):
    return [
        f"/v1/runs/{run_id}",
        f"/v1/runs/{run_id}/timeline",
        f"/v1/decisions?run_id={run_id}",
        f"/console/runs/{run_id}",
    ]


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("flow", ["direct", "nested"])
def test_a_run_hides_the_values_and_comments_of_another_queues_review(office, flow, decision):
    run = office.run(flow, {})
    decide(office, run, "approve", "OWN-COMMENT")
    ended = decide(office, run, decision, "OTHER-COMMENT")
    children = [child for step in ended["steps"] for child in step.get("runs", [])]
    paths = ["/v1/runs", *(path for id in (run["id"], *children) for path in views_of(id))]

    limited = read(office, key(office, "review", queues=["adjusters"]), paths)
    assert "OWN-VALUE" in limited and "OWN-COMMENT" in limited
    assert [secret for secret in SECRETS if secret in limited] == []
    both = read(office, key(office, "review", queues=["adjusters", "hr"]), paths)
    assert all(secret in both for secret in SECRETS)


def test_a_transcript_hides_a_call_that_another_queue_rejected(office, model):
    name = fresh()
    decide(office, office.say(name, "check"), "approve", "OWN-COMMENT")
    model.script(Call("wire", to="OTHER-VALUE"), "That was refused.")
    turn = decide(office, office.say(name, "pay"), "reject", "OTHER-COMMENT")
    paths = [
        f"/v1/conversations/{name}/messages",
        f"/v1/conversations/{name}/events?follow=false",
        *views_of(turn["id"]),
    ]

    limited = read(office, key(office, "review", queues=["adjusters"]), paths)
    assert "That was refused." in limited
    assert [secret for secret in SECRETS if secret in limited] == []
    both = read(office, key(office, "review", queues=["adjusters", "directors"]), paths)
    assert all(secret in both for secret in SECRETS)


def test_work_that_was_started_after_another_queues_review_is_hidden_too(office):
    name = fresh()
    decide(office, office.say(name, "check"), "approve", "OWN-COMMENT")
    turn = decide(office, office.say(name, "vet"), "approve", "OTHER-COMMENT")
    outputs = {step["node"]: step["output"] for step in turn["steps"]}
    started = [outputs["started"]["run_id"], *outputs["published"]["runs"]]
    for id in started:
        office.settled({"id": id})
    limited = key(office, "review", queues=["adjusters"])
    both = key(office, "review", queues=["adjusters", "hr"])
    for paths in ([f"/v1/messages?run_id={turn['id']}"], *map(views_of, started)):
        assert "OTHER-VALUE" not in read(office, limited, paths)
        assert "OTHER-VALUE" in read(office, both, paths)


def test_events_hide_a_call_that_might_yet_ask_another_queue(office, model):
    name = fresh()
    decide(office, office.say(name, "check"), "approve", "OWN-COMMENT")
    model.script(Call("wire", to="SMALL-VALUE"), "Paid.")
    assert office.say(name, "pay")["status"] == "completed"
    paths = [f"/v1/conversations/{name}/events?follow=false"]
    assert "SMALL-VALUE" not in read(office, key(office, "review", queues=["adjusters"]), paths)
    assert "SMALL-VALUE" in read(office, key(office, "review", queues=["adjusters", "directors"]), paths)
