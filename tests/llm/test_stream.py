import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.llm.apis.assembler import Assembler
from tests.support import delta, fragment

TOOLS = ["get", "get_order", "pay"]


def assembled(*chunks):
    assembler = Assembler(TOOLS)
    for chunk in chunks:
        assembler.feed(chunk)
    return assembler


def calls_in(*chunks):
    return [(call.name, json.loads(call.arguments or "{}")) for call in assembled(*chunks).calls()]


def pieces(data, text):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


VALUES = st.recursive(
    st.text('a"{}\\ 好', max_size=5) | st.integers(), lambda inner: st.dictionaries(st.just("k"), inner)
)


@settings(max_examples=400)
@given(
    data=st.data(),
    meant=st.lists(st.tuples(st.sampled_from(TOOLS), VALUES), min_size=1, max_size=4),
    indexes=st.sampled_from(["own", "zero", "none"]),
    ids=st.sampled_from(["first", "every", "none", "shared"]),
    names=st.sampled_from(["first", "every", "last too"]),
)
def test_calls_are_rebuilt_however_a_server_labels_their_fragments(data, meant, indexes, ids, names):
    meant = [(name, {"n": number, "value": value}) for number, (name, value) in enumerate(meant)]
    chunks = []
    for number, (name, arguments) in enumerate(meant):
        parts = ["", *pieces(data, json.dumps(arguments)), ""]
        for at, part in enumerate(parts):
            named = at == 0 or names == "every" or (names == "last too" and at == len(parts) - 1)
            index = {"own": number, "zero": 0, "none": None}[indexes]
            call_id = {"first": f"c{number}" if at == 0 else None, "every": f"c{number}", "none": None, "shared": "c"}
            chunks.append(fragment(name if named else None, part, index=index, id=call_id[ids]))
    assert calls_in(*chunks) == meant


@settings(max_examples=300)
@given(data=st.data(), thought=st.text('{"a": 1}<>/think ', max_size=20), answer=st.text("ab <>/好😀", max_size=20))
def test_thinking_never_shows_wherever_the_chunks_are_cut(data, thought, answer):
    thought, assembler = thought.replace("think>", ""), Assembler()
    for part in pieces(data, f"<think>{thought}</think>{answer}"):
        assembler.feed(delta(content=part))
        assert answer.lstrip().startswith(assembler.text())
    assert (assembler.text(final=True), assembler.thinking()) == (answer.lstrip(), thought)


@pytest.mark.parametrize(
    ("chunks", "meant"),
    [
        pytest.param(
            [
                fragment("pay", '{"a"', index=0),
                fragment("get", '{"b"', index=1),
                fragment(None, ":1}", index=0),
                fragment(None, ":2}", index=1),
            ],
            [("pay", {"a": 1}), ("get", {"b": 2})],
            id="interleaved",
        ),
        pytest.param([fragment("pay", '{"a":1}', id="x")] * 2, [("pay", {"a": 1})], id="said twice"),
        pytest.param([fragment("pay", "{}", id="x"), fragment(None, '{"a":1}')], [("pay", {"a": 1})], id="placeholder"),
        pytest.param([fragment("get_", ""), fragment("order", "{}")], [("get_order", {})], id="name in parts"),
        pytest.param(
            [fragment("get", ""), fragment("get_order", "")], [("get", {}), ("get_order", {})], id="no arguments"
        ),
        pytest.param([fragment("pay", {"a": 1})], [("pay", {"a": 1})], id="object"),
    ],
)
def test_odd_streams(chunks, meant):
    assert calls_in(*chunks) == meant


def test_thinking_whose_opening_tag_was_in_the_template():
    assembler = assembled(delta(content='{"draft": 1}</th'), delta(content="ink>\nYes"))
    assert (assembler.text(final=True), assembler.thinking()) == ("Yes", '{"draft": 1}')


def test_an_emoji_cut_in_half_is_joined():
    assert assembled(delta(content="a\ud83d")).text() == "a"
    assert assembled(delta(content="a\ud83d"), delta(content="\ude00")).text(final=True) == "a😀"
