from typing import Annotated

from pydantic import Field

from bench import workload
from perdure import tool

Text = Annotated[str, Field(description="The customer's message.")]


@tool(effect="read")
async def find_intent(text: Text) -> str:
    """Stands in for an intent model."""
    return workload.INTENT


@tool(effect="read")
async def find_passages(text: Text) -> list[str]:
    """Stands in for retrieval."""
    return workload.PASSAGES


@tool(effect="read")
async def get_order(order_id: Annotated[str, Field(description="The order's number.")]) -> dict[str, str]:
    """Look up an order."""
    return workload.order(order_id)
