import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.llm.endpoints import resolve
from perdure.llm.output import parse_output
from perdure.llm.prompt import Prompt, build
from perdure.spec.app import Model
from perdure.spec.data.messages import Message, ToolCall, result_message
from perdure.spec.data.results import success
from perdure.spec.errors import Fault
from perdure.spec.values import dumps
from perdure.testing.script import transcript_fault


def turn(number, sizes, answered=True):
    messages = [Message("user", "input", content=f"question {number}")]
    for round, results in enumerate(sizes):
        asked = Message("assistant", "tool_calls", "agent", node="n", round=round)
        asked.tool_calls = [ToolCall("same", "echo", "{}") for _ in results]
        messages += [
            asked,
            *(result_message(asked, at, success('好"' * n)) for at, n in reversed([*enumerate(results)])),
        ]
    messages += [Message("assistant", "reply", content=f"answer {number}")] if answered else []
    for message in messages:
        message.run_id = str(number)
    return messages


ROUNDS = st.lists(st.lists(st.integers(0, 3000), min_size=1, max_size=3), max_size=2)


@given(earlier=st.lists(ROUNDS, max_size=8), current=ROUNDS, window=st.integers(1500, 9000), start=st.integers(0, 3))
def test_a_fitted_prompt_keeps_the_instructions_and_never_parts_a_call_from_its_result(earlier, current, window, start):
    history = [message for number, sizes in enumerate(earlier) for message in turn(number, sizes)][start:]
    prompt = Prompt("agent", "Keep me.", "context " * 300, history, turn("now", current, answered=False))
    messages, _ = asyncio.run(build(prompt, Model(context_window=window), "m", (), None))
    assert transcript_fault(messages) is None
    assert messages[0]["content"].startswith("Keep me.")
    assert messages[1]["role"] == "user"
    assert {"role": "user", "content": "question now"} in messages
    assert sum(len((message["content"] or "").encode()) for message in messages) <= window * 3
    assert all(json.loads(m["content"])["status"] == "success" for m in messages if m["role"] == "tool")


def test_instructions_that_fill_the_window_are_an_error_and_are_never_cut():
    prompt = Prompt("agent", "word " * 2000, "", [], turn(0, [], answered=False))
    with pytest.raises(Fault, match="Raise context_window"):
        asyncio.run(build(prompt, Model(context_window=1000), "m", (), None))


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1.10}',
        'Sure:\n```json\n{"a": 1.10}\n```\nAnything else?',
        'It is {"a": 1.10}.',
        "{'a': 1.10,}",
        "{a: 1.1}",
    ],
)
def test_output_is_parsed_leniently(text):
    assert dumps(parse_output(text)) in ('{"a":1.10}', '{"a":1.1}')


def test_the_default_key_goes_only_to_the_default_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "precious")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert resolve(Model(model="m")).api_key == "precious"
    assert resolve(Model(model="m", base_url="http://127.0.0.1:2/v1")).api_key == ""
