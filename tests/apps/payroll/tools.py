import json
import time

from perdure import AppContext, Approval, ToolContext, ToolError, on_startup, tool

COVER = 5000
state = {}


@on_startup
def open_books(app: AppContext) -> None:
    state["books"] = app.data / "calls.jsonl"
    state["books"].touch()


def record(ctx, to, amount):
    with state["books"].open("a") as books:
        books.write(json.dumps({"tag": ctx.user, "to": to, "amount": amount}) + "\n")


@tool
def pay(to: str, amount: int, ctx: ToolContext) -> None:
    """Pays, up to the cover."""
    if amount > COVER:
        raise ToolError("above_cover", "That is more than is covered.")
    record(ctx, to, amount)


@tool(approval=Approval("supervisors", when="amount > 100"))
def refund(amount: int, ctx: ToolContext) -> None:
    """Refunds. A large amount needs a supervisor."""
    record(ctx, "refund", amount)


def release(ctx: ToolContext) -> None:
    record(ctx, "hold", -1)


@tool(undo=release)
def hold(ctx: ToolContext) -> None:
    """Holds a seat."""
    record(ctx, "hold", 1)


@tool
def slow_payment(ctx: ToolContext) -> None:
    """Takes longer than a cancel waits."""
    record(ctx, "slow", 1)
    time.sleep(7)
