"""What each tenant and user has used of its allowance, and how much work is under way. All replicas share these."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, case, select

from perdure.spec.data.usage import in_billionths
from perdure.spec.errors import Overloaded
from perdure.spec.limits import CostRate, Limits, Rate
from perdure.spec.values import digest
from perdure.store import tables as t
from perdure.store.transaction import Tx

Kind = Literal["requests", "tokens", "cost"]


class Meter(Struct):
    """Counts within fixed windows of the rate's length."""

    kind: Kind
    tenant: str
    owner: str | None
    rate: Rate | CostRate

    @property
    def limit(self) -> int:
        return in_billionths(self.rate.count) if isinstance(self.rate, CostRate) else self.rate.count

    @property
    def id(self) -> str:
        return digest(self.kind, self.tenant, self.owner, self.rate.per)

    @property
    def ends_at(self) -> float:
        return (time.time() // self.rate.per + 1) * self.rate.per

    def refusal(self) -> Overloaded:
        code = "rate_limited" if self.kind == "requests" else "budget_spent"
        who = "user" if self.owner else "tenant"
        what = f"budget of {self.rate.count:,}" if self.kind == "cost" else f"{self.rate.count:,} {self.kind}"
        cause = f"This {who} has used its {what} for each {self.rate.per:g} s."
        return Overloaded(code, cause, retry_after=int(self.ends_at - time.time()) + 1)


def of(limits: Limits, tenant: str, user: str | None, *kinds: Kind) -> list[Meter]:
    holders = [(None, limits.tenants.get(tenant, limits.tenant)), *([(user, limits.user)] if user else [])]
    rates = [(kind, owner, getattr(allowance, kind)) for owner, allowance in holders for kind in kinds]
    return [Meter(kind, tenant, owner, rate) for kind, owner, rate in rates if rate]


_THE_ONE = t.meters.c.id == bindparam("meter")
_CURRENT = t.meters.c.ends_at >= bindparam("end")
_USED = select(t.meters.c.used).where(_THE_ONE, _CURRENT)
_ADD = t.meters.update().where(_THE_ONE).returning(t.meters.c.used)
_ADD = _ADD.values(
    used=case((_CURRENT, t.meters.c.used), else_=0) + bindparam("amount"),
    ends_at=case((_CURRENT, t.meters.c.ends_at), else_=bindparam("end")),
)


def check(tx: Tx, meters: Sequence[Meter]) -> None:
    """Raises if any is used up. It only reads, so a refusal costs little."""
    for meter in meters:
        row = tx.row(_USED, meter=meter.id, end=meter.ends_at)
        if (row.used if row else 0) >= meter.limit:
            raise meter.refusal()


def add(tx: Tx, meters: Sequence[Meter], amount: int) -> None:
    """A request that would go over is refused. Tokens and money have been spent already."""
    for meter in meters:
        row = {"id": meter.id, "ends_at": 0, "used": 0, "tenant": meter.tenant, "owner": meter.owner, "created_at": 0}
        tx.insert_new(t.meters, row)
        (now,) = tx.rows(_ADD, meter=meter.id, end=meter.ends_at, amount=amount)
        if meter.kind == "requests" and now.used > meter.limit:
            raise meter.refusal()
