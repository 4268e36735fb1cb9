from typing import Any

from agents import AGENTS, DONE

from perdure import Approval, ToolContext, ToolError, tool


@tool(effect="idempotent", timeout=120)
async def act(agent: str, ctx: ToolContext) -> Any:
    """Run an agent that changes things."""
    return await AGENTS[agent](ctx)


@tool(effect="read", timeout=120)
async def read(agent: str, ctx: ToolContext) -> Any:
    """Run an agent that changes nothing."""
    return await AGENTS[agent](ctx)


@tool(timeout=3)
async def once(agent: str, ctx: ToolContext) -> Any:
    """Run an agent that promises nothing."""
    return await AGENTS[agent](ctx)


@tool(effect="idempotent", timeout=120)
def plain(agent: str, ctx: ToolContext) -> Any:
    """Run an agent that blocks."""
    return AGENTS[agent](ctx)


@tool(approval=Approval("supervisors", when="amount > 100"))
async def pay(amount: int, memo: str = "") -> str:
    """Pay."""
    if amount < 0:
        raise ToolError("bad_amount", "The amount is negative.")
    DONE.append(f"pay {amount} {memo}".strip())
    if memo == "drop":
        raise ConnectionError
    return f"paid {amount}"


@tool(undo=lambda room: DONE.append(f"free {room}"))
async def book(room: str) -> str:
    """Book a room."""
    DONE.append(f"book {room}")
    return room


@tool(effect="read", min_permission=3)
async def secret() -> str:
    """Tell a secret."""
    return "hush"


@tool(confirm=True)
async def cancel_booking() -> None:
    """Cancel a booking."""
