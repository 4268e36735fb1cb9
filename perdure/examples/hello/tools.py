from perdure import ToolContext, tool


@tool(effect="read")
async def get_order(order_id: str, ctx: ToolContext) -> dict[str, str]:
    """Look up one of this customer's orders by its number.

    Args:
        order_id: The order's number.
    """
    return {"id": order_id, "customer": ctx.user, "status": "shipped"}
