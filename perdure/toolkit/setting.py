"""Where a ready tool connects to."""

from collections.abc import Callable

from perdure.tools.context import ToolError

# The value, or a function that gives it at the time of the call.
Setting = str | Callable[[], str | None] | None


def value_of(setting: Setting) -> str:
    value = setting() if callable(setting) else setting
    if not value:
        raise ToolError("not_configured", "An address or a secret that this tool needs is not set.")
    return value
