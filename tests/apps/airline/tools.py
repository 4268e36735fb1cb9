import json
import secrets
from pathlib import Path
from typing import Annotated

from pydantic import Field

from perdure import AppContext, ToolContext, on_startup, tool

Code = Annotated[str, Field(description="The booking's code.")]
logs: list[Path] = []


@on_startup
def find_log(app: AppContext) -> None:
    logs[:] = [app.data / "calls.jsonl"]


def note(name: str, code: str, **values: object) -> str:
    with logs[0].open("a") as log:
        log.write(json.dumps({"tool": name, "tag": code, **values}) + "\n")
    return f"{name} {code}"


@tool(confirm={"en": "Cancel booking {{ code }}?", "zh": "要取消预订 {{ code }} 吗？"})
def cancel_booking(code: Code, ctx: ToolContext) -> str:
    """Cancel a booking."""
    return note("cancel", code)


@tool(confirm=True, approval="desk")
def upgrade(code: Code, ticket: Annotated[str, Field(default_factory=secrets.token_hex, description="Its id.")]) -> str:
    """Upgrade a booking."""
    return note("upgrade", code, ticket=ticket)


@tool(confirm=True, confirm_within="300ms")
def quick_cancel(code: Code) -> str:
    """Cancel a booking, if the customer is quick."""
    return note("cancel", code)


@tool
def hold_seat(code: Code) -> str:
    """Hold a seat."""
    return note("hold", code)
