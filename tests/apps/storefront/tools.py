"""A tool that asks the customer, and one that waits for a supervisor."""

from pathlib import Path

from perdure import AppContext, Approval, on_startup, tool

records: list[Path] = []


@on_startup
def open_records(app: AppContext) -> None:
    records[:] = [app.data / "done.txt"]


def record(line: str) -> str:
    with records[0].open("a") as file:
        print(line, file=file)
    return "Done."


@tool(confirm={"en": "Cancel booking {{ code }}?", "zh": "要取消预订 {{ code }} 吗？"})
def cancel_booking(code: str) -> str:
    """Cancel a booking."""
    return record(f"cancel {code}")


@tool(approval=Approval(queue="supervisors"))
def refund(order: str) -> str:
    """Refund an order."""
    return record(f"refund {order}")
