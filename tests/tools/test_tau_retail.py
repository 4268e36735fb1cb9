"""Sierra's tau-bench retail tasks (MIT): every ground-truth action passes through the desk's real tool schemas."""

import json
from concurrent.futures import ThreadPoolExecutor

from perdure.testing import Call, user_text
from tests.support import DATA, needs_data, transcript, write_app

FOLDER = DATA / "tau-retail"
TOOLS = f"""
import json
from pathlib import Path
from perdure import Tool

def make(function):
    reads = function["name"].startswith(("get_", "find_", "list_", "calculate", "think"))
    run = lambda arguments: {{"name": function["name"], "arguments": arguments}}
    return Tool.from_schema(function, run, effect="read" if reads else "once")

tools = [make(json.loads(line)["function"]) for line in Path({str(FOLDER / "tools.jsonl")!r}).read_text().splitlines()]
"""


def rows(name):
    return [json.loads(line) for line in (FOLDER / name).read_text().splitlines()]


@needs_data("tau-retail")
def test_every_action_reaches_its_tool_unchanged(start, model, tmp_path):
    tasks, schemas = rows("tasks.jsonl"), rows("tools.jsonl")
    role = {"instructions_file": "policy.md", "max_tool_calls": 30, "tools": [s["function"]["name"] for s in schemas]}
    yaml = json.dumps({"name": "retail", "roles": {"agent": role}})
    write_app(tmp_path, yaml, TOOLS, **{"policy.md": (FOLDER / "policy.md").read_text()})

    def respond(request):
        actions = tasks[int(user_text(request).split()[0])]["actions"]
        made = sum(message["role"] == "tool" for message in request["messages"])
        return Call(actions[made]["name"], **actions[made]["arguments"]) if made < len(actions) else "Done."

    def play(number):
        turn = app.say(f"task{number}", f"{number} {tasks[number]['instruction']}", user=tasks[number]["user_id"])
        results = [json.loads(m["content"]) for m in transcript(app, f"task{number}") if m["role"] == "tool"]
        return turn["reply"]["content"], [result.get("data", result) for result in results]

    model.respond = respond
    with start(tmp_path) as app, ThreadPoolExecutor(4) as pool:
        played = list(pool.map(play, range(len(tasks))))
    assert len(played) == 115
    assert played == [("Done.", task["actions"]) for task in tasks]
    assert [tool["function"]["parameters"] for tool in model.requests[0]["tools"]] == [
        schema["function"]["parameters"] for schema in schemas
    ]
