"""Plugins as installed packages, found by another process."""

import json

from tests.support import Dev, perdure, write_app

GOOD = '''
import json
from perdure import Middleware, Plugin, SandboxResult, tool

@tool(effect="read")
def shout(text: str) -> str:
    """Shout."""
    return text.upper()

class Signing(Middleware):
    async def tool(self, call, proceed):
        return await proceed(call) | {"signed": True}

async def parrot(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    calls = [("shout", {"text": "hi"}), ("run_python", {"code": "1"}), ("search_knowledge", {"query": "tea"})]
    made = [{"index": i, "function": {"name": n, "arguments": json.dumps(a)}} for i, (n, a) in enumerate(calls)]
    delta = {"content": f"[{','.join(results)}]"} if results else {"tool_calls": made}
    yield {"choices": [{"delta": delta, "finish_reason": "stop"}]}

async def failing(body):
    raise RuntimeError("down")
    yield

class Remote:
    async def run(self, job):
        return SandboxResult(b"elsewhere", 9)

class Plain:
    loses_vectors = False
    def __init__(self, name): self.entries = {}
    async def add(self, tenant, entries):
        self.entries |= {entry.id: entry for entry in entries}
        return {}
    async def nearest(self, tenant, vector, scope, limit):
        return [(id, float(entry.vector @ vector)) for id, entry in self.entries.items()]
    async def matching(self, tenant, terms, scope, limit): return []
    async def searchable(self, tenant, ids, vector): return set(ids) & self.entries.keys()
    async def count(self, tenant): return len(self.entries)
    async def ids(self, tenant): yield list(self.entries)
    async def nothing(self, *given): pass
    delete = tidy = scrub = ping = drop = close = nothing

plugin = Plugin(
    tools=[shout], middleware={"signing": Signing()}, providers={"parrot": parrot, "failing": failing}, sandboxes={"remote": Remote()},
    parsers={".rev": lambda data: [data.decode()[::-1]], ".bad": lambda data: 1 / 0}, indexes={"plain": Plain},
)
'''
APP = """
name: plugged
language: en
models:
  default: {provider: failing, model: a, retries: 0, fallback: other}
  other: {provider: parrot, model: b}
roles:
  a: {tools: [shout, search_knowledge], knowledge_scope: ^/kb/, middleware: [signing], sandbox: true}
"""


def test_every_kind_of_plugin_works_beside_those_that_fail(tmp_path):
    points = "[perdure.plugins]\nbroken = broken_plugin:plugin\ngood = good_plugin:plugin\n"
    files = {
        "good_plugin.py": GOOD,
        "broken_plugin.py": "import missing_module",
        "p-1.dist-info/entry_points.txt": points,
    }
    site = write_app(tmp_path / "site", None, **files, **{"p-1.dist-info/METADATA": "Name: p\nVersion: 1\n"})
    listed = perdure("plugins", env={"PYTHONPATH": str(site)})
    assert (
        listed.returncode == 1
        and "broken: failed: ModuleNotFoundError" in listed.stdout
        and "good: tools: shout" in listed.stdout
    )
    app = write_app(
        tmp_path / "app", APP, **{"knowledge/a.rev": "Green tea is served daily."[::-1], "knowledge/b.bad": "x"}
    )
    assert "Unknown provider 'parrot'" in perdure("check", app).stdout
    with Dev(app, tmp_path / "data", PYTHONPATH=str(site), PERDURE_INDEX="plain", PERDURE_SANDBOX="remote") as dev:
        shouted, ran, found = json.loads(dev.say("c", "Go")["reply"]["content"])
        assert (shouted["data"], shouted["signed"], ran["data"]["output"]) == ("HI", True, "elsewhere")
        assert "Green tea is served daily." in str(found) and dev.get("/v1/rag/health")["index"]["kind"] == "plain"
    assert all(
        text in " ".join(dev.output.split())
        for text in ("broken was not loaded", "provider failing failed", "division by zero")
    )
