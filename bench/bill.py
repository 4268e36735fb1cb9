"""The input bill of Perdure, its release and its peers, where a repeated beginning costs a tenth.

python -m bench.bill DATA [--only WORKLOAD] [--requests FOLDER]

DATA holds the sets `followups` and `tau-retail`. It stops if a request lacks a passage or any part of an earlier turn.
"""

import argparse
import bisect
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

from bench import bill_workloads
from bench.bill_workloads import TOOL
from bench.peers import rag_recipes
from perdure.llm.wire import TURN_DATA
from perdure.testing import Call, ScriptedModel
from tests.support import ROOT, Dev

RELEASE = "42ea3ed3c71218642a32e008d77c649400d5b863"
CACHED_PRICE = 0.1
WORKLOADS = {"retrieving": bill_workloads.retrieving, "retail": bill_workloads.retail}
PEERS = {"LangGraph": rag_recipes.langgraph, "Pydantic AI": rag_recipes.pydantic_ai}
DOCUMENTS_AT_ONCE = 50
# The default of a `retrieve` node.
TOP_K = 3
PASSAGE_NUMBER = re.compile(r'"number": ?(\d+)')


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n\n".join(part["text"] for part in content)


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_read(request):
    """The request in the order in which a provider reads it, without the escapes and call ids of its transport."""
    parts = [compact(request.get("tools", []))]
    for message in request["messages"]:
        parts += [f"<{message['role']}>", text_of(message)]
        parts += [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return "\n".join(parts).encode()


def shared_length(one, other):
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def bytes_paid(requests):
    """How many bytes are new, and how many repeat the beginning of an earlier request."""
    earlier = []
    new = 0
    repeated = 0
    for prompt in map(as_read, requests):
        # In sorted order, the prompt that shares the longest beginning is a neighbour.
        at = bisect.bisect(earlier, prompt)
        shared = max((shared_length(prompt, other) for other in earlier[max(0, at - 1) : at + 1]), default=0)
        earlier.insert(at, prompt)
        repeated += shared
        new += len(prompt) - shared
    return new, repeated


def least_bill(workload, requests, passages):
    """Perdure's bill if its turns' data were the bare passages, and nothing else were ever paid in full twice."""

    def without_data(message):
        return message | {"content": text_of(message).partition(f"\n\n{TURN_DATA}")[0]}

    bare = [request | {"messages": list(map(without_data, request["messages"]))} for request in requests]
    new, repeated = bytes_paid(bare)
    for turns in workload.conversations:
        for turn in turns:
            size = sum(len(passage.encode()) for passage in passages.get(turn.question, ()))
            new += size
            repeated += size * len(turn.results)
    return new + CACHED_PRICE * repeated


def holds(text, part):
    return part in text or compact(part)[1:-1] in text


def result_in(message):
    """A tool's result, whether it was sent as text, as JSON or in Perdure's envelope."""
    text = text_of(message)
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value.get("data", value)
    return text


def check_whole(request, earlier, turn, results, passages):
    """`results` are those that the turn has had so far."""
    messages = request["messages"]
    asked = [text_of(message) for message in messages if message["role"] == "user"]
    answered = [text_of(message) for message in messages if message["role"] == "assistant" and text_of(message)]
    returned = [result_in(message) for message in messages if message["role"] == "tool"]
    everything = "\n".join(map(text_of, messages))

    questions = [each.question for each in (*earlier, turn)]
    answers = [each.answer for each in earlier]
    owed = [*(result for each in earlier for result in each.results.values()), *results]
    missing = [question for question, text in zip_longest(questions, asked, fillvalue="") if question not in text]
    missing += [answer for answer, text in zip_longest(answers, answered, fillvalue="") if answer not in text]
    missing += [result for result in owed if result not in returned]
    missing += [passage for passage in passages if not holds(everything, passage)]
    if missing:
        raise RuntimeError(f"A request of turn {len(earlier) + 1} lacks {missing[0]!r}.")


def answering(turn, cites):
    """Gives the recorded answer, and cites the turn's best passage by the number that it was shown under."""

    def respond(request):
        shown = PASSAGE_NUMBER.search("\n".join(map(text_of, request["messages"])))
        return f"{turn.answer} [{shown[1] if shown else 1}]" if cites else turn.answer

    return respond


def play(model, workload, say, passages, by_tool=False):
    """Every request that a system makes. Once a question is answered, `passages` has what was found for it."""
    requests = []
    for number, turns in enumerate(workload.conversations):
        for at, turn in enumerate(turns):
            searches = [Call(rag_recipes.SEARCH["name"], query=turn.question)] if by_tool else []
            calls = [Call(TOOL, order_id=key) for key in turn.results]
            model.script(*searches, *calls)
            model.respond = answering(turn, bool(workload.documents))
            say(f"c{number}", turn.question)
            if len(model.requests) != len(searches) + len(calls) + 1:
                raise RuntimeError(f"Turn {at + 1} of conversation {number} made {len(model.requests)} requests.")

            found = passages[turn.question] if workload.documents else []
            results = list(turn.results.values())
            for request in model.requests[: len(searches)]:
                check_whole(request, turns[:at], turn, [], [])
            for made, request in enumerate(model.requests[len(searches) :]):
                check_whole(request, turns[:at], turn, results[:made], found)
            requests += model.requests
    return requests


def write_app(folder, workload):
    role = {"instructions_file": "policy.md", "max_tool_calls": 30, "tools": [tool["name"] for tool in workload.tools]}
    app = {"name": "bill", "language": "en", "roles": {"agent": role}}
    if workload.documents:
        role["knowledge_scope"] = "^/kb/"
        nodes = {
            # With no floor, a vague follow-up gets its three passages too.
            "search": {"retrieve": "{{ input.content }}", "as": "agent", "min_confidence": 0},
            "answer": {"role": "agent", "with": {"passages": "{{ search.results }}"}},
        }
        edges = [{"from": "input", "to": "search"}, {"from": "search", "to": "answer"}]
        app |= {"chat": "support", "flows": {"support": {"nodes": nodes, "edges": edges}}}
    shutil.copytree(ROOT / "bench" / "bill_app", folder)
    (folder / "app.yaml").write_text(json.dumps(app, indent=1))
    (folder / "policy.md").write_text(workload.instructions)
    (folder / "workload.json").write_text(json.dumps({"tools": workload.tools, "results": workload.results}))
    return folder


def play_perdure(model, workload, environment):
    """Its requests, and the passages that its search found for each question."""
    passages = {}

    def say(conversation, question):
        turn = app.say(conversation, question)
        if turn["status"] != "completed":
            raise RuntimeError(f"The turn did not complete: {turn}")
        if workload.documents:
            (search,) = (step for step in app.get(f"/v1/runs/{turn['id']}")["steps"] if step["node"] == "search")
            passages[question] = [passage["content"] for passage in search["output"]["results"]]
            if len(passages[question]) != TOP_K:
                raise RuntimeError(f"The search for {question!r} found {len(passages[question])} passages.")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Dev(write_app(folder / "app", workload), folder / "data", **model.environment, **environment) as app:
            for at in range(0, len(workload.documents), DOCUMENTS_AT_ONCE):
                job = app.post("/v1/rag/index?wait=true", documents=workload.documents[at : at + DOCUMENTS_AT_ONCE])
                if any(outcome["status"] != "indexed" for outcome in job["data"]):
                    raise RuntimeError(f"A document was not indexed: {job}")
            return play(model, workload, say, passages), passages


@contextmanager
def release():
    """The variables that make `python -m perdure` the released code. Its dependencies are this environment's."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.tar")
        subprocess.run(["git", "archive", "--output", archive, RELEASE, "perdure"], cwd=ROOT, check=True)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        # Otherwise the checkout, as the working directory, comes first on the path.
        yield {"PYTHONPATH": folder, "PYTHONSAFEPATH": "1"}


def systems(model, workload):
    """Each system's name and requests, beginning with the release."""
    with release() as environment:
        requests, old_passages = play_perdure(model, workload, environment)
    yield f"Perdure at {RELEASE[:7]}", requests
    requests, passages = play_perdure(model, workload, {})
    yield "Perdure", requests
    least = least_bill(workload, requests, passages)

    recipes = {", passages in the system prompt": False, ", search as a tool": True} if passages else {"": False}
    for peer, make in PEERS.items():
        for recipe, by_tool in recipes.items():
            say = make(model.url, workload, passages.get if passages else None, by_tool)
            yield peer + recipe, play(model, workload, say, passages, by_tool)
    print(f"\nWith nothing but the passages added to a turn, Perdure's bill would be {least / 1000:,.1f} kB.")
    if passages:
        print(f"Passages: {described(passages)} now, and {described(old_passages)} in the release.")
        print(f"They are the same in {sum(old_passages[key] == found for key, found in passages.items())} turns.")


def described(passages):
    sizes = [len(passage.encode()) for found in passages.values() for passage in found]
    return f"{len(sizes)} of {sum(sizes) / 1000:.1f} kB in all"


def report(name, workload, folder):
    print(f"\n{name}: {sum(map(len, workload.conversations))} turns, with {len(workload.results)} tool calls\n")
    print("| System | Requests | Sent, kB | At full price, kB | Bill, kB | Of the release's |")
    print("|---|---|---|---|---|---|")
    bills = []
    with ScriptedModel() as model:
        for system, requests in systems(model, workload):
            new, repeated = bytes_paid(requests)
            bills.append(new + CACHED_PRICE * repeated)
            sizes = " | ".join(f"{size / 1000:,.1f}" for size in (new + repeated, new, bills[-1]))
            print(f"| {system} | {len(requests)} | {sizes} | {bills[-1] / bills[0]:.3f} |", flush=True)
            if folder:
                (folder / f"{name}, {system}.json").write_text(json.dumps(requests))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=WORKLOADS)
    parser.add_argument("--requests", type=Path, help="a folder in which to keep each system's requests")
    options = parser.parse_args()
    if options.requests:
        options.requests.mkdir(parents=True, exist_ok=True)
    for name in [options.only] if options.only else WORKLOADS:
        report(name, WORKLOADS[name](options.data), options.requests)


if __name__ == "__main__":
    main()
