import io
import random
from decimal import Decimal

from PIL import Image
from pydantic import BaseModel

from perdure import FileId, Picture, tool


class Verdict(BaseModel):
    amount: Decimal


class Filed(BaseModel):
    document: FileId


@tool(effect="read")
def get_order(order_id: str, fields: list[str] = ["status"], limit: int = 3) -> dict[str, object]:  # noqa: B006
    """Look up an order.

    Args:
        order_id: Its id.
        fields: What to give.
        limit: How many.
    """
    return {"id": order_id, "fields": fields, "limit": limit}


@tool(approval="supervisors")
def refund(amount: Decimal) -> Decimal:
    """Pay a refund.

    Args:
        amount: How much.
    """
    return amount


@tool(effect="read")
def photo(side: int) -> dict[str, Picture]:
    """Take a photo.

    Args:
        side: Its width and height.
    """
    Image.frombytes("L", (side, side), random.Random(0).randbytes(side * side)).save(out := io.BytesIO(), "PNG")
    return {"front": Picture(data=out.getvalue(), media_type="image/png")}
