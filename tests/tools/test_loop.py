"""An app's async code runs on a loop of its own, and what it opens there keeps working."""

import asyncio
import threading
import time

import pytest

from perdure import tool
from perdure.limits.breaker import FAILURES, Breaker
from perdure.testing import tool_context
from perdure.tools import attempts
from perdure.tools.context import ToolError
from perdure.tools.loop import ToolLoop
from perdure.tools.toolbox import Slot
from tests.support import write_app

APP = """
name: shared
flows:
  ask:
    nodes: {asked: {tool: ask}}
    edges: [{from: input, to: asked}]
    output: "{{ asked }}"
"""
TOOLS = '''
import asyncio
import sqlite3
from perdure import on_startup, tool

OPENED_ON_IMPORT = sqlite3.connect(":memory:")
state = {}

@on_startup
async def start():
    state["loop"] = asyncio.get_running_loop()

@tool(effect="read")
async def ask() -> bool:
    """Uses what the import and the hook opened."""
    return OPENED_ON_IMPORT.execute("SELECT 1").fetchone() == (1,) and asyncio.get_running_loop() is state["loop"]
'''


def test_imports_hooks_and_async_tools_share_one_thread_and_loop(start, tmp_path):
    with start(write_app(tmp_path, APP, TOOLS)) as app:
        assert app.run("ask")["output"] is True


@pytest.fixture
async def blocked():
    """A loop, and a function that blocks it until the test is over."""
    loop, over = ToolLoop(), threading.Event()

    async def block():
        over.wait()

    yield loop, lambda: loop.submit(block)
    over.set()
    loop.close()


async def test_a_call_goes_round_a_blocked_loop_and_runs_once(blocked):
    (loop, block), ran = blocked, []

    async def call():
        ran.append(asyncio.get_running_loop())

    await loop.run(call, timeout=5)
    block()
    await loop.run(call, timeout=5)
    assert len(ran) == len(set(ran)) == 2


async def test_a_call_that_needs_the_blocked_loops_connections_is_refused_before_it_begins(blocked):
    (loop, block), kept = blocked, []
    server = await asyncio.start_server(lambda reader, writer: kept.append(writer), "127.0.0.1")

    async def connect():
        kept.append(await asyncio.open_connection(*server.sockets[0].getsockname()))

    await loop.run(connect, timeout=5)
    block()
    with pytest.raises(ToolError) as refusal:
        await loop.run(connect, timeout=1)
    assert (refusal.value.code, refusal.value.retryable, len(kept)) == ("worker_busy", True, 2)
    server.close()


async def test_a_call_that_never_began_uses_no_retry(blocked):
    loop, block = blocked
    loop.holds_connections = True
    repeats = []

    @tool
    async def pay() -> str:
        """Pays."""
        return "paid"

    async def note_repeat():
        repeats.append(True)
        if len(repeats) == 2:
            loop.holds_connections = False

    block()
    limits = attempts.Limits(timeout=2, retries=0, repeatable=False)
    slot = Slot(pay, loop, lambda: None)
    attempt = await attempts.run(pay, lambda: slot.start({}, tool_context(), limits.timeout), limits, note_repeat)
    assert (attempt.succeeded, len(repeats)) == (True, 2)


def test_calls_that_time_out_together_count_as_one_failure():
    together, in_turn = Breaker("together"), Breaker("in turn")
    began = time.monotonic()
    for _ in range(FAILURES):
        together.note(True, began)
        in_turn.note(True, time.monotonic())
    assert (together.allows(), in_turn.allows()) == (True, False)
