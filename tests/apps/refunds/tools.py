from perdure import AppContext, Approval, ToolContext, on_startup, tool

folders = []


@on_startup
def find_folder(app: AppContext) -> None:
    folders.append(app.data)


def _note(ctx, *what):
    with (folders[-1] / f"{ctx.user}.log").open("a") as log:
        print(*what, file=log)


@tool(effect="once", approval=Approval("finance", when="amount > 100"))
def refund(order: str, amount: int, ctx: ToolContext) -> str:
    """Refund an order."""
    _note(ctx, "refund", order, amount)
    return order


def release(order: str, ctx: ToolContext) -> None:
    _note(ctx, "release", order)


@tool(effect="idempotent", undo=release)
def hold(order: str, ctx: ToolContext) -> None:
    """Hold an order."""
    _note(ctx, "hold", order)


@tool(effect="once")
def wire(order: str, ctx: ToolContext) -> None:
    """Send money, and never hear back."""
    _note(ctx, "wire", order)
    raise ConnectionError


@tool(effect="once", confirm="Exchange {{ order }}?")
def exchange(order: str, ctx: ToolContext) -> None:
    """Exchange an order."""
    _note(ctx, "exchange", order)
