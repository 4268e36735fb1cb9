"""The production topology as plain processes: two APIs, and two workers split by kind."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp

from bench.processes import Process, insist
from perdure.runtime.settings import Settings
from perdure.testing import Call, Say, ScriptedModel, user_text
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.support import CLEAN_ENVIRONMENT, write_app

KEY = "fleet-key"
APP = """
name: fleet
language: en
chat: main
rag: {rerank_model: false}
roles: {agent: {knowledge_scope: ^/kb/, tools: [note]}}
flows:
  main:
    nodes:
      search: {retrieve: "opening hours {{ input.content }}", as: agent, min_confidence: 0, retries: 10}
      answer: {role: agent, with: {passages: "{{ search.results }}"}}
    edges: [{from: input, to: search}, {from: search, to: answer}]
"""
TOOLS = '''
import logging
from perdure import ToolContext, tool

@tool(effect="idempotent")
async def note(ctx: ToolContext) -> str:
    """Takes a note."""
    logging.getLogger("perdure.app").info("noted")
    return ctx.idempotency_key
'''


def respond(request):
    if request["messages"][-1]["role"] == "user":
        return Call("note")
    return Say(f"re: {user_text(request)}", pause=0.1)


@dataclass
class Fleet:
    temporal: TemporalServer
    parts: dict
    apis: list

    async def under_load(self, disturb, clients=4):
        """Talks through both APIs until `disturb` is over. Returns how each conversation's transcript came out."""
        disturbing, refused = asyncio.ensure_future(disturb), Counter()

        async def send(name, text):
            while True:
                try:
                    # Only a refusal or a dropped connection is sent again, as any client would.
                    async with random.choice(self.apis).post(
                        f"/v1/conversations/{name}/messages", json={"content": text}, headers={"Idempotency-Key": text}
                    ) as response:
                        if response.ok:
                            return
                        refused[response.status] += 1
                except aiohttp.ClientError:
                    refused["dropped"] += 1
                await asyncio.sleep(0.2)

        async def converse(name):
            texts = []
            for number in itertools.takewhile(lambda _: not disturbing.done(), itertools.count()):
                texts.append(f"{name}-{number}")
                await send(name, texts[-1])
            path = f"/v1/conversations/{name}"
            while (await insist(self.apis[0], "GET", path))["status"] != "idle":  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            messages = (await insist(self.apis[1], "GET", f"{path}/messages?limit=10000"))["data"]
            said = [message["content"] for message in messages if message["type"] in ("input", "reply")]
            return len(texts), said == [part for text in texts for part in (text, f"re: {text}")]

        results = await asyncio.gather(*(converse(f"c{random.getrandbits(32):x}") for _ in range(clients)))
        await disturbing
        return {"turns": sum(n for n, _ in results), "whole": all(ok for _, ok in results), "sent again": dict(refused)}

    async def roll(self):
        for part in self.parts.values():
            await asyncio.sleep(0.5)
            await part.drain()
            await part.restart()


@asynccontextmanager
async def fleet(folder, database, **settings):
    app = write_app(folder / "source", APP, TOOLS, **{"knowledge/hours.md": "We open at nine."})
    async with AsyncExitStack() as stack:
        temporal = await stack.enter_async_context(TemporalServer(folder / "temporal", Settings().cache_dir).running())
        model = stack.enter_context(ScriptedModel(respond, remember=False))
        settings |= {"temporal_address": temporal.address, "database_url": database, "api_key": KEY, "data_dir": folder}
        variables = {f"PERDURE_{name.upper()}": str(value) for name, value in settings.items() if value}
        ports = [free_port(), free_port()]
        commands = {f"api {n}": ("api", app, "--port", port) for n, port in enumerate(ports)} | {
            "first worker": ("worker", app, "--only", "workflows", "--only", "retrieval"),
            "second worker": ("worker", app, "--only", "workflows", "--only", "models", "--only", "tools"),
        }
        environment = CLEAN_ENVIRONMENT | model.environment | variables
        parts = {name: Process(folder / f"{name}.log", environment, *command) for name, command in commands.items()}
        for part in parts.values():
            stack.callback(part.kill)
        await asyncio.gather(*(part.ready() for part in parts.values()))
        sessions = (
            aiohttp.ClientSession(f"http://127.0.0.1:{p}", headers={"Authorization": f"Bearer {KEY}"}) for p in ports
        )
        yield Fleet(temporal, parts, [await stack.enter_async_context(session) for session in sessions])


async def outage(stop, start):
    await asyncio.sleep(2)
    await stop()
    await asyncio.sleep(2)
    await start()
    await asyncio.sleep(4)
