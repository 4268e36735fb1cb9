import json
from math import log2

import pytest

from perdure.evaluation.retrieval import scores
from tests.support import perdure, write_app


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def test_documents_count_once_by_their_best_chunk():
    found = scores(["x", "x", "a", "x", "b"], {"a": 1, "b": 2, "c": 1})
    ideal = 2 + 1 / log2(3) + 1 / 2
    expected = {"ndcg@10": (1 / log2(3) + 2 / 2) / ideal, "mrr@10": 0.5, "hit@1": 0, "hit@3": 1, "hit@10": 1}
    assert found == pytest.approx(expected)


def test_retrieval_is_measured_and_held_to_a_threshold(tmp_path):
    files = {
        "corpus.jsonl": lines(
            {"_id": 1, "title": "Tea", "text": "Tea costs $2."}, {"_id": 2, "text": "We open at nine."}
        ),
        "queries.jsonl": lines({"_id": "a", "text": "price of tea"}, {"_id": "b", "text": "When do you open?"}),
        "qrels/test.tsv": "query-id\tcorpus-id\tscore\na\t1\t1\nb\t1\t1",
    }
    done = perdure(
        "eval", "retrieval", write_app(tmp_path, None, **files), "--language", "en", "--json", "--min", "hit@1=0.9"
    )
    assert (json.loads(done.stdout)["mrr@10"], done.returncode) == (
        0.75,
        1,
    ) and "hit@1 is 0.5, under 0.9" in done.stderr


def test_intents_are_measured_with_their_confusions(tmp_path):
    files = {
        "train.csv": "text;intent\nWhere is my parcel?;track\nHas my order shipped?;track\nI want my money back;refund",
        "test.csv": "text,intent\nwhere is my package,track\nrefund me please,track\nHow tall is Everest?,out_of_scope",
    }
    done = perdure(
        "eval",
        "intents",
        "test.csv",
        "--train",
        "train.csv",
        "--language",
        "en",
        cwd=write_app(tmp_path, None, **files),
    )
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"accuracy 0.5", "out_of_scope_recall 1.0", "track -> refund 1.0"} <= set(rows)


def test_answers_are_graded_by_reference_or_by_a_judge(start, model, tmp_path):
    yaml = """
name: a
language: en
chat: main
roles: {a: {knowledge_scope: ^/kb/}}
flows:
  main:
    nodes:
      search: {retrieve: "{{ input.content }}", as: a}
      answer: {role: a, with: {passages: "{{ search.results }}"}}
    edges: [{from: input, to: search}, {from: search, to: answer}]
"""
    case = {"question": "How long do I have to return items?", "reference": "Within 30 days", "sources": ["/kb/a.md"]}
    files = {
        "knowledge/a.md": "Return items within 30 days.",
        "knowledge/b.md": "Tea is $2.",
        "cases.jsonl": lines(case, case),
    }
    with start(write_app(tmp_path, yaml, **files)) as app:
        command = (
            "eval",
            "answers",
            tmp_path / "cases.jsonl",
            "--json",
            "--url",
            app.stack.url,
            "--key",
            app.stack.key,
        )
        model.script("Within 30 days [1].", "Within 60 days [2].")
        found = json.loads(perdure(*command).stdout)
        assert (found["acceptable"], found["citation_accuracy"]) == (0.5, 0.5)
        model.script("A month [1].", '{"acceptable": true}', "Four weeks and a bit [1].", '{"acceptable": true}')
        found = json.loads(perdure(*command, "--judge", env=model.environment).stdout)
        assert (found["acceptable"], found["citation_accuracy"]) == (1, 1)
