import re
import sqlite3
import unicodedata
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field
from shop import ORDERS, Shop

from perdure import AppContext, Approval, ToolContext, ToolError, on_startup, tool

shop = Shop()

NUMBER = r"(?<![a-z0-9])[a-z]\d{4}(?![a-z0-9])"
# With no model, money moves only on a plain request. "Can order A1002 be refunded?" is a question.
REFUND_REQUEST = re.compile(
    rf"(please |i want |i'd like |i would like |i need )?(a |to )?refund (for |of |on )?(my )?(order )?#?{NUMBER}"
    rf"(,? please)?|(请|请帮我|帮我|我要|我想)?(申请)?(退款\s*(订单)?\s*{NUMBER}|(给|把)?(订单)?\s*{NUMBER}\s*退款)"
)


class Order(BaseModel):
    id: str
    item: str
    status: str
    total: Decimal
    refundable: Decimal


class Refund(BaseModel):
    refund_id: str
    amount: Decimal


class Request(BaseModel):
    order_id: str | None
    refund: bool


@on_startup
def open_shop(app: AppContext) -> None:
    shop.open(app.data / "shop.db")


def _orders(db: sqlite3.Connection, ctx: ToolContext) -> list[Order]:
    return [
        Order(
            id=row["id"],
            item=row["item"],
            status=row["status"] if row["left"] else "refunded",
            total=Decimal(row["cents"]).scaleb(-2),
            refundable=Decimal(row["left"]).scaleb(-2),
        )
        for row in db.execute(ORDERS, (ctx.tenant, ctx.user))
    ]


def _order(db: sqlite3.Connection, ctx: ToolContext, order_id: str) -> Order:
    for order in _orders(db, ctx):
        if order.id == order_id.strip("# ").upper():
            return order
    # Another customer's order looks the same as one that does not exist.
    chinese = ctx.locale.startswith("zh")
    raise ToolError("order_not_found", f"您没有订单 {order_id}。" if chinese else f"You have no order {order_id}.")


@tool(effect="read")
def list_orders(ctx: ToolContext) -> list[Order]:
    """List this customer's orders."""
    with shop.transaction() as db:
        return _orders(db, ctx)


@tool(effect="read")
def get_order(order_id: str, ctx: ToolContext) -> Order:
    """Look up one of this customer's orders by its number.

    Args:
        order_id: The order's number, such as A1001.
    """
    with shop.transaction() as db:
        return _order(db, ctx, order_id)


@tool(effect="once", min_permission=2, approval=Approval("supervisors", when="amount > 100"))
def refund_order(order_id: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)], ctx: ToolContext) -> Refund:
    """Pay money back for one of this customer's orders. An order can be refunded one time, in whole or in part.

    Args:
        order_id: The order's number, such as A1001.
        amount: How much to pay back, in dollars.
    """
    with shop.transaction() as db:
        order = _order(db, ctx, order_id)
        # One refund for each order, so that several small ones cannot add up past the limit for approval.
        if order.refundable < order.total:
            raise ToolError("already_refunded", f"Order {order.id} has already had a refund.")
        if amount > order.total:
            raise ToolError("too_much", f"Order {order.id} cost only ${order.total}.")
        row = (ctx.tenant, order.id, int(amount * 100))
        paid = db.execute("INSERT INTO refunds (tenant, order_id, cents) VALUES (?, ?, ?)", row)
        return Refund(refund_id=f"R{paid.lastrowid:04}", amount=amount)


@tool(effect="read")
def read_request(text: str) -> Request:
    """Find an order number in a message, and whether the message plainly asks to refund that order.

    Args:
        text: The customer's message.
    """
    plain = " ".join(unicodedata.normalize("NFKC", text).lower().replace("’", "'").split()).rstrip(".!。")
    number = re.search(NUMBER, plain)
    return Request(order_id=number[0].upper() if number else None, refund=bool(REFUND_REQUEST.fullmatch(plain)))
