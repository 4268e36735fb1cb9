"""The `limits:` of app.yaml."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, model_validator

from perdure.spec.scalars import Duration, Spec


class _Periodic(Spec):
    per: Duration
    """The length of the period."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        count, slash, per = (part.strip() for part in str(value).partition("/"))
        if not slash:
            raise ValueError(f"{value!r} is not a rate such as 600/m or 1000000/d")
        return {"count": count, "per": per if per[:1].isdigit() else f"1{per}"}


class Rate(_Periodic):
    """Written as 600/m, 5000000/d or 20/10s."""

    count: int = Field(ge=0, lt=2**60)
    """How many are allowed in each period."""


class CostRate(_Periodic):
    """Written as 50/d or 0.25/h."""

    count: Decimal = Field(ge=0, le=1_000_000_000)
    """How much money may be spent in each period."""


WrittenRate = Annotated[Rate | None, WithJsonSchema({"type": ["string", "null"], "examples": ["600/m"]})]


class Allowance(Spec):
    """What a tenant or a user may use, counted in fixed periods. Past it, a request gets a 429."""

    requests: WrittenRate = None
    """How many messages and runs may be sent, such as `600/m`. By default there is no limit."""
    tokens: WrittenRate = None
    """How many tokens the models may use, such as `5000000/d`. By default there is no limit."""
    cost: Annotated[CostRate | None, WithJsonSchema({"type": ["string", "null"], "examples": ["50/d"]})] = None
    """How much the models may cost, such as `50/d`, in the currency of their `price`. By default there is no limit."""


class Busy(Spec):
    """A lighter way to answer messages while much work is under way."""

    chat: str
    """The flow or role that answers then, in place of the app's `chat`."""
    above: int = Field(ge=0)
    """It answers while more than this many turns and runs are under way."""


class Limits(Spec):
    """How much work the app accepts. A tenant is one customer organisation, whose data is kept apart from others'."""

    tenant: Allowance = Field(default_factory=Allowance)
    """The allowance of each tenant."""
    tenants: dict[str, Allowance] = {}
    """Allowances for the tenants that are named, in place of `tenant`."""
    user: Allowance = Field(default_factory=Allowance)
    """The allowance of each end user."""
    backlog: int = Field(1000, ge=1)
    """The most turns and runs that may be under way. Past it, a request gets a 503."""
    busy: Busy | None = None
    """A lighter flow or role that answers messages under load."""
    workspace_mb: int = Field(200, ge=1, le=10_000)
    """The most megabytes that the files of one conversation's workspace may take."""
