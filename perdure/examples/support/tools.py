import sqlite3
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field
from shop import ALSO_CALLED, CHINESE, ORDERS, Shop

from perdure import AppContext, Approval, ToolContext, ToolError, on_startup, tool

shop = Shop()


class Order(BaseModel):
    id: str
    item: str
    also_called: list[str]
    status: str
    total: Decimal
    refundable: Decimal


class Refund(BaseModel):
    refund_id: str
    amount: Decimal


class OrderChoice(BaseModel):
    order_id: str = Field(pattern=r"^[A-Z]\d{4}$", description="The order's number")


@on_startup
def open_shop(app: AppContext) -> None:
    shop.open(app.data / "shop.db")


def _worded(english: str, ctx: ToolContext) -> str:
    return CHINESE.get(english, english) if ctx.locale.startswith("zh") else english


def _orders(db: sqlite3.Connection, ctx: ToolContext) -> list[Order]:
    return [
        Order(
            id=row["id"],
            item=_worded(row["item"], ctx),
            also_called=[row["item"], *ALSO_CALLED.get(row["item"], ())],
            status=_worded(row["status"] if row["left"] else "refunded", ctx),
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


AWAITING_SUPERVISOR = {
    "en": "A supervisor must approve this refund first, and I will tell you the outcome here. "
    "You can go on writing meanwhile.",
    "zh": "这笔退款须先经主管审核批准，结果会在这里告诉您。期间您可以继续留言。",
}


@tool(
    effect="once", min_permission=2, approval=Approval("supervisors", when="amount > 100", notice=AWAITING_SUPERVISOR)
)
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


@tool(
    effect="read",
    confirm={
        "en": "I can refund ${{ amount }} for order {{ order_id }} ({{ item }}). Shall I go ahead?",
        "zh": "订单 {{ order_id }}（{{ item }}）可退款 ${{ amount }}。确认要退款吗？",
    },
)
def offer_refund(order_id: str, item: str, amount: Decimal) -> bool:
    """Ask the customer whether they want a refund. Because of `confirm`, this runs only once they have agreed.

    Args:
        order_id: The order's number, such as A1001.
        item: What they bought.
        amount: How much would be paid back, in dollars.
    """
    return True
