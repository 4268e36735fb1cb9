"""The tools keep their own books outside the data folder, since a restore does not set the world back."""

import json
import os
import time
from pathlib import Path

from perdure import ToolContext, ToolError, tool


def books() -> Path:
    return Path(os.environ["PROMISES_BOOKS"])


def record(ctx: ToolContext, act: str, tag: str, **details: object) -> None:
    entry = {"act": act, "tag": tag, "tenant": ctx.tenant, "user": ctx.user, **details}
    with books().open("a") as file:
        file.write(json.dumps(entry) + "\n")


@tool(timeout=8)
def pay(tag: str, amount: int, edition: str, ctx: ToolContext, mode: str = "plain") -> None:
    """Pays. The mode makes it decline once, lose its answer, or hang after paying."""
    declined = books().with_name(f"declined-{tag}")
    if mode == "decline" and not declined.exists():
        declined.touch()
        raise ToolError("declined", "The bank said no.")
    record(ctx, "pay", tag, amount=amount, edition=edition)
    if mode == "lose":
        raise ConnectionError
    if mode == "hang":
        time.sleep(60)


@tool(confirm="Pay {{ amount }}?", confirm_within="30d")
def pay_if_agreed(tag: str, amount: int, edition: str, ctx: ToolContext) -> None:
    """Pays what the customer has confirmed."""
    record(ctx, "pay", tag, amount=amount, edition=edition)


def release(tag: str, ctx: ToolContext) -> None:
    record(ctx, "release", tag)


@tool(effect="idempotent", undo=release)
def reserve(tag: str, ctx: ToolContext) -> None:
    """Makes a reservation that can be released."""
    record(ctx, "reserve", tag)


def secret(ctx: ToolContext, tag: str, level: int) -> str:
    record(ctx, "read", tag, level=level)
    return f"classified-{level} of {tag}"


@tool(effect="read", min_permission=1)
async def secret_1(tag: str, ctx: ToolContext) -> str:
    """Needs level 1."""
    return secret(ctx, tag, 1)


@tool(effect="read", min_permission=2)
async def secret_2(tag: str, ctx: ToolContext) -> str:
    """Needs level 2."""
    return secret(ctx, tag, 2)


@tool(effect="read", min_permission=4)
async def secret_4(tag: str, ctx: ToolContext) -> str:
    """Needs level 4."""
    return secret(ctx, tag, 4)
