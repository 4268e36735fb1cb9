import asyncio
import json
import os
import time
from decimal import Decimal

from pydantic import BaseModel

from perdure import AppContext, Approval, ToolContext, ToolError, on_startup, tool

COVER = 10_000
state = {}


class Receipt(BaseModel):
    receipt: str


@on_startup
def open_books(app: AppContext) -> None:
    state["books"] = app.data / "calls.jsonl"
    state["books"].touch()


def record(tag, **details):
    with state["books"].open("a") as books:
        books.write(json.dumps({"tag": tag, "pid": os.getpid(), **details}) + "\n")


def count(tag):
    return state["books"].read_text().count(f'"tag": {json.dumps(tag)},')


@tool
def pay(tag: str, amount: Decimal, mode: str = "") -> Receipt:
    """Pays, up to the cover."""
    if amount > COVER:
        raise ToolError("above_cover", "That is more than the policy covers.")
    if mode == "refuse_first" and not count(f"refused {tag}"):
        record(f"refused {tag}")
        raise ToolError("declined", "The bank said no.")
    record(tag, amount=int(amount))
    if mode == "lose_answer":
        raise ConnectionError
    return Receipt(receipt=f"R-{tag}")


@tool(approval=Approval("directors"))
def wire(tag: str, amount: Decimal) -> Receipt:
    """Pays, if a director agrees."""
    return pay(tag, amount)


@tool(effect="idempotent")
def credit(tag: str) -> None:
    """Credits an account, honouring the key."""
    record(tag)


def release(tag: str) -> None:
    record(f"released {tag}")


@tool(undo=release)
def reserve(tag: str) -> None:
    """Makes a reservation that can be released."""
    record(tag)


def look_for_transfer(tag: str) -> str:
    if not count(tag):
        raise ToolError("no_transfer", "The bank has no such transfer.", retryable=True)
    return "found"


@tool(reconcile=look_for_transfer, timeout=2)
async def transfer(tag: str, block: float = 0, wait: float = 0) -> str:
    """Is slow the first time, and pays at its end."""
    record(f"began {tag}")
    if count(f"began {tag}") == 1:
        time.sleep(block)  # noqa: ASYNC251
        await asyncio.sleep(wait)
    record(tag)
    return "moved"


@tool(effect="read")
def balance(account: str) -> str:
    """Looks up a balance."""
    return "balance 4,242"


@tool(effect="read", min_permission=4)
def vault() -> str:
    """Needs a high level."""
    return "the combination is 4711"


@tool(effect="read", show_user=True)
async def rates(currency: str = "EUR") -> str:
    """Gives the published rates."""
    return "rate 1.07"


@tool(effect="read")
def poison(tag: str) -> None:
    """Kills its worker."""
    record(tag)
    os._exit(1)


@tool(effect="read")
async def read_upload(file: str, ctx: ToolContext) -> str:
    """Returns a file's text."""
    return (await ctx.files.get(file)).data.decode()
