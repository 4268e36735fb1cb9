"""Who a piece of work is done for."""

from typing import Any

from msgspec import Struct, field


class Identity(Struct, frozen=True):
    """Stamped on a turn or run when it is accepted. Nothing that happens later can change it."""

    tenant: str
    user: str | None = None
    locale: str = "en"
    attributes: dict[str, Any] = field(default_factory=dict)
    # The message from another role or flow that began the work.
    message: dict[str, Any] | None = None

    def as_caller(self) -> dict[str, Any]:
        return {"user": self.user, "locale": self.locale, "attributes": self.attributes, "message": self.message}
