"""One call of a use case: who makes it, and the check of the policy that comes before the work."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.process import Process
from perdure.spec.errors import NotFound
from perdure.store.database import Database
from perdure.store.transaction import Condition
from perdure.store.work.reach import Listed

P = ParamSpec("P")
Result = TypeVar("Result")
Resource = TypeVar("Resource", bound=policy.Resource)


@dataclass(frozen=True, slots=True)
class Call:
    process: Process
    caller: Caller
    # Raises once the credential no longer holds. Whatever streams must keep asking.
    reauthenticate: Callable[[], Awaitable[object]]
    # What was addressed, and with which bytes. They tell a repeat from another use of the same idempotency key.
    address: str
    payload: Callable[[], Awaitable[bytes]]

    @property
    def services(self) -> Services:
        return self.process.services

    @property
    def db(self) -> Database:
        return self.process.services.db


@dataclass(frozen=True, slots=True)
class AllowedCall(Call):
    """Only `requires` makes one, so a function that takes it cannot be reached without the policy."""

    action: Action

    async def reach(self, resource: Resource | None, kind: str, name: str) -> Resource:
        """The resource, if the action reaches it for this caller."""
        if resource is None or not await self.db.read(policy.reaches, self.caller, self.action, resource):
            raise NotFound(kind, name)
        return resource

    def bounds(self, listed: Listed) -> list[Condition]:
        return policy.bounds(self.caller, self.action, listed)


def requires(
    action: Action,
) -> Callable[[Callable[Concatenate[AllowedCall, P], Result]], Callable[Concatenate[Call, P], Result]]:
    """Makes a use case of a function: it runs only for a caller whom the policy allows this action."""

    def decorate(work: Callable[Concatenate[AllowedCall, P], Result]) -> Callable[Concatenate[Call, P], Result]:
        @wraps(work)
        def checked(call: Call, /, *args: P.args, **kwargs: P.kwargs) -> Result:
            policy.require(call.caller, action)
            allowed = AllowedCall(call.process, call.caller, call.reauthenticate, call.address, call.payload, action)
            return work(allowed, *args, **kwargs)

        return checked

    return decorate
