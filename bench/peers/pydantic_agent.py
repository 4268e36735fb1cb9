"""The Pydantic AI agent that both of its durable runtimes serve."""

import sys
from dataclasses import dataclass
from functools import cache

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, RunContext, TextPart, TextPartDelta
from pydantic_ai.durable_exec.temporal import TemporalDurability

from bench import workload
from bench.peers.front import TOKENS


@dataclass
class Context:
    conversation: str
    found: list[str]


def instructions(ctx: RunContext[Context]) -> str:
    return "\n".join([workload.INSTRUCTIONS, *ctx.deps.found])


async def pass_on(ctx: RunContext[Context], events):
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                TOKENS[ctx.deps.conversation].put_nowait(text)


async def get_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return workload.order(order_id)


def make_agent(durability, tool=get_order):
    return Agent(
        "openai-chat:scripted",
        name="assistant",
        deps_type=Context,
        instructions=instructions,
        tools=[tool],
        capabilities=[durability],
    )


@cache
def temporal_agent():
    """Made here, so that Temporal's sandbox does not make it again for each workflow."""
    return make_agent(TemporalDurability(event_stream_handler=pass_on if "--stream" in sys.argv else None))
