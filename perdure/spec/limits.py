"""The `limits:` of app.yaml."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, model_validator

from perdure.spec.scalars import Duration, Spec


class Rate(Spec):
    """Written as 600/m, 5000000/d or 20/10s."""

    count: int = Field(ge=0, lt=2**60)
    per: Duration

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        count, slash, per = (part.strip() for part in str(value).partition("/"))
        if not slash:
            raise ValueError(f"{value!r} is not a rate such as 600/m or 1000000/d")
        return {"count": count, "per": per if per[:1].isdigit() else f"1{per}"}


WrittenRate = Annotated[Rate | None, WithJsonSchema({"type": ["string", "null"], "examples": ["600/m"]})]


class Allowance(Spec):
    # Of messages and runs.
    requests: WrittenRate = None
    tokens: WrittenRate = None


class Busy(Spec):
    """While the backlog is over `above`, this flow or role answers messages."""

    chat: str
    above: int = Field(ge=0)


class Limits(Spec):
    tenant: Allowance = Field(default_factory=Allowance)
    # In place of `tenant`, for those that are named.
    tenants: dict[str, Allowance] = {}
    user: Allowance = Field(default_factory=Allowance)
    backlog: int = Field(1000, ge=1)
    busy: Busy | None = None
    workspace_mb: int = Field(200, ge=1, le=10_000)
