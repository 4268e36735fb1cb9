"""The conversations that `bench.bill` plays, read from public sets."""

import json
from dataclasses import dataclass, field
from itertools import islice

TURNS = 20
TOOL_EVERY = 4
# The transcripts keep each call's result, but not its name or arguments. So every call goes to this tool.
TOOL = "get_order_details"


@dataclass
class Turn:
    question: str
    answer: str
    # What each call returns, by its argument.
    results: dict = field(default_factory=dict)


@dataclass
class Workload:
    instructions: str
    # As OpenAI's function definitions.
    tools: list[dict]
    conversations: list[list[Turn]]
    # If there are any, every turn searches them.
    documents: list[dict] = field(default_factory=list)

    @property
    def results(self):
        return {key: result for turns in self.conversations for turn in turns for key, result in turn.results.items()}


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def retail_tools(data):
    return [row["function"] for row in rows(data / "tau-retail" / "tools.jsonl")]


def policy(data):
    return (data / "tau-retail" / "policy.md").read_text().strip()


def retrieving(data):
    """The first 20 questions that have a recorded answer. Every fourth turn also looks up an order."""
    answers = {}
    for row in rows(data / "followups" / "questions.jsonl"):
        for asked, answered in zip(row["history"][::2], row["history"][1::2], strict=True):
            answers.setdefault(asked["content"].strip(), answered["content"].strip())
    turns = [Turn(question, answer) for question, answer in islice(answers.items(), TURNS)]

    orders = json.loads((data / "tau-retail" / "db.json").read_text())["orders"]
    for turn, order_id in zip(turns[TOOL_EVERY - 1 :: TOOL_EVERY], orders, strict=False):
        turn.results[order_id] = orders[order_id]

    corpus = rows(data / "followups" / "corpus.jsonl")
    documents = [{"path": f"/kb/{row['_id']}.txt", "text": row["text"]} for row in corpus]
    tools = [tool for tool in retail_tools(data) if tool["name"] == TOOL]
    return Workload(policy(data), tools, [turns], documents)


def retail(data):
    transcripts = rows(data / "tau-retail" / "transcripts.jsonl")
    return Workload(policy(data), retail_tools(data), [list(turns_of(transcript)) for transcript in transcripts])


def turns_of(transcript):
    """The turns that end in an answer. The customer's farewell has none."""
    messages = transcript["messages"]
    starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        last = messages[end - 1]
        if last["role"] != "assistant" or not last["content"]:
            continue
        calls = [at for at in range(start, end) if messages[at]["role"] == "tool"]
        results = {f"#W{transcript['id']:04}{at:03}": value_of(messages[at]["content"]) for at in calls}
        yield Turn(messages[start]["content"].strip(), last["content"].strip(), results)


def value_of(result):
    return json.loads(result) if result.startswith("{") else result
