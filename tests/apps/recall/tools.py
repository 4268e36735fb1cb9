from pydantic import BaseModel, field_validator

from perdure import ToolContext, tool


class Preference(BaseModel):
    about: str
    likes: str

    @field_validator("likes")
    @classmethod
    def _is_on_offer(cls, likes):
        if "unicorn" in likes:
            raise ValueError("is not on offer")
        return likes


@tool(effect="read")
def get_order(order_id: str, ctx: ToolContext) -> dict:
    """Look up an order."""
    return {"id": order_id, "known": ctx.entities["order_id"], "notes": "x" * 300}


@tool(effect="read")
def long_report() -> str:
    """Give more than a model is shown."""
    return "word " * 20_000


@tool(effect="idempotent")
async def note_preference(topic: str, value: str, ctx: ToolContext) -> list:
    """Note a preference, and list them all."""
    await ctx.memory.write("preference_v1", {"topic": topic, "value": value})
    return [record["data"] for record in await ctx.memory.search("preference_v1")]
