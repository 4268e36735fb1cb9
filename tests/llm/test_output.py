"""What is taken from a model's JSON, and what goes back to it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.llm.arguments import as_meant
from perdure.llm.output import parse_arguments, parse_output
from perdure.llm.output_schemas import for_anthropic, for_openai
from perdure.spec.errors import Invalid
from perdure.spec.schemas import object_of
from perdure.spec.values import decode, dumps


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1.10}',
        'Sure:\n```json\n{"a": 1.10}\n```\nAnything else?',
        'It is {"a": 1.10}.',
        "{'a': 1.10,}",
        "{a: 1.10} ",
        '{"a": 1.10 // euros\n}',
    ],
)
def test_punctuation_is_forgiven(text):
    assert dumps(parse_output(text)) == '{"a":1.10}'


@pytest.mark.parametrize(
    "text",
    [
        '{"amount": 100 - 20}',
        '{"amount": 1,200}',
        '{"amount": 12 000}',
        '{"amount": $100}',
        '{"amount": 10',
        '{"amount": }',
        '{"amount": NaN}',
        '{"amount": 1, "amount": 2}',
        '{"ok": yes}',
        '{"items": [1, 2, ...]}',
        '{"amount": 1} or rather {"amount": 2}',
        '```json\n{"amount": 1}\n``` or\n```json\n{"amount": 2}\n```',
        '{"order": {"amount": 5}, "note": "cut',
        "no JSON",
    ],
)
def test_a_value_is_never_guessed(text):
    with pytest.raises(Invalid):
        parse_output(text)


def test_an_argument_given_twice_is_not_taken():
    assert parse_arguments('{"amount": 1, "amount": 200}') is None


PARAMETERS = object_of(
    {"id": {"type": "string"}},
    ids={"type": "array", "items": {"type": "string"}},
    address={"anyOf": [{"$ref": "#/$defs/Address"}, {"type": "null"}], "default": {"zip": "1"}},
    limit={"type": "integer", "default": 10},
    either={"type": ["string", "array"]},
    urgent={"type": "boolean"},
    anything={},
) | {"$defs": {"Address": object_of({"zip": {"type": "string"}})}}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ('{"id": 4711}', '{"id":"4711"}'),
        ('{"ids": "[1, \\"b\\"]"}', '{"ids":["1","b"]}'),
        ('{"address": "{\\"zip\\": 10115}"}', '{"address":{"zip":"10115"}}'),
        ('{"limit": null}', "{}"),
        ('{"limit": "5", "urgent": "true"}', '{"limit":5,"urgent":true}'),
    ],
)
def test_arguments_whose_meaning_is_plain_are_taken(given, meant):
    assert dumps(as_meant(decode(given), PARAMETERS)) == meant


@pytest.mark.parametrize(
    "given",
    [
        {"id": None},
        {"id": True},
        {"id": decode("12.5")},
        {"id": "[1]"},
        {"ids": "a, b"},
        {"ids": "a"},
        {"address": None},
        {"address": "null"},
        {"limit": "1,200"},
        {"limit": "5.5"},
        {"limit": '5,"value":6'},
        {"either": "[1]"},
        {"urgent": "yes"},
        {"anything": "[1]"},
        {"unknown": None},
    ],
)
def test_other_arguments_are_left_for_validation(given):
    assert as_meant(given, PARAMETERS) == given


@given(
    st.fixed_dictionaries(
        {"id": st.text()}, optional={"ids": st.lists(st.text()), "either": st.text(), "limit": st.integers()}
    )
)
def test_valid_arguments_never_change(arguments):
    assert as_meant(arguments, PARAMETERS) == arguments


def test_a_schema_is_closed_only_where_that_loses_nothing():
    plain = {"type": "object", "properties": {"a": {"type": "number"}}, "required": ["a"]}
    optional = plain | {"required": []}
    mapping = {"type": "object", "properties": {"totals": {"type": "object"}}, "required": ["totals"]}
    assert for_openai(plain) == {"name": "answer", "schema": plain | {"additionalProperties": False}, "strict": True}
    assert [(for_openai(s)["strict"], for_openai(s)["schema"]) for s in (optional, mapping)] == [
        (False, optional),
        (False, mapping),
    ]
    assert for_anthropic(optional)["additionalProperties"] is False and for_anthropic(mapping) is None
