import asyncio
import json
import time
from datetime import date
from pathlib import Path

from pydantic import BaseModel

import perdure
from perdure import AppContext, Approval, ToolContext, on_startup, tool

state = {}


class Payee(BaseModel):
    account: int
    day: date


@on_startup
def find_data(app: AppContext) -> None:
    state["data"] = app.data


def record(tag, ctx, **details):
    """Notes a call, and which copy of Perdure made it."""
    package = str(Path(perdure.__file__).parent)
    call = {"tag": tag, "package": package, "key": ctx.idempotency_key, "at": time.time(), **details}
    with (state["data"] / "calls.jsonl").open("a") as log:
        log.write(json.dumps(call) + "\n")


async def until_upgraded():
    while not (state["data"] / "upgraded").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


@tool
def pay(tag: str, amount: int, ctx: ToolContext) -> int:
    """Pays."""
    record(tag, ctx, amount=amount)
    return amount


@tool(approval=Approval("supervisors"))
def refund(amount: int, ctx: ToolContext) -> int:
    """Refunds, if a supervisor agrees."""
    record("refund", ctx, amount=amount)
    return amount


@tool(effect="idempotent", timeout="5m")
async def reserve(ctx: ToolContext) -> str:
    """Is safe to repeat, and hangs until the upgrade."""
    record("reserve", ctx)
    await until_upgraded()
    return "seat 14C"


@tool(timeout="5m")
async def wire(ctx: ToolContext) -> str:
    """Must not be repeated, and hangs until the upgrade."""
    record("wire", ctx)
    await until_upgraded()
    return "sent"
