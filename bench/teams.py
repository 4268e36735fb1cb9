"""Many conversations at once, each with two delegates, checked for anything that crosses between them.

python -m bench.teams [COUNT]
"""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from perdure.testing import Call, ScriptedModel, serve
from tests.support import TEAM, calling, cast, send_only


def marks_in(value):
    return set(re.findall(r"mark\d+x", str(value)))


def check_isolation(app, model, pool, count):
    """Where a mark is missing or foreign. Each conversation has its own, in its user, its text and its files."""

    def lead(request):
        return calling([Call("ask_clerk", task=f"{request['messages'][1]['content']} {side}") for side in "ab"])(
            request
        )

    def clerk(request):
        (mark,) = marks_in(request["messages"][1])
        return calling(Call("workspace_write", path=f"{mark}.txt", text=mark), Call("whoami"))(request)

    cast(model, lead=lead, clerk=clerk)
    # The role is paused until every conversation has its delegates, so that all are under way together.
    app.post("/v1/roles/clerk/pause")
    turns = list(pool.map(lambda n: send_only(app, f"c{n}", f"mark{n}x", user=f"mark{n}x"), range(count)))
    assert {app.settled(turn, timeout=600)["status"] for turn in turns} == {"waiting"}
    app.post("/v1/roles/clerk/resume")
    replies = [app.settled(turn, timeout=600)["reply"]["content"] for turn in turns]
    mixed = [request for request in model.requests if len(marks_in(request)) != 1]
    return mixed + [n for n, reply in enumerate(replies) if re.findall(r"mark\d+x", reply) != [f"mark{n}x"] * 4]


if __name__ == "__main__":
    count, started = int(sys.argv[1]) if sys.argv[1:] else 500, time.perf_counter()
    with ScriptedModel() as scripted, serve(TEAM, scripted) as served, ThreadPoolExecutor(16) as threads:
        faults = check_isolation(served, scripted, threads, count)
        calls, seconds = len(scripted.requests), time.perf_counter() - started
        print(f"{count} conversations, {calls} model calls, {len(faults)} crossings, {seconds:.0f} s")
