"""How requests are read and replies are written: limits, exact JSON, and camelCase."""

import re
import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.routing import APIRoute
from msgspec import DecodeError
from pydantic import AfterValidator, AliasChoices, AliasGenerator, BaseModel, ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException
from starlette.types import Message
from temporalio.client import Client

from perdure.api import problems
from perdure.api.admission import Admission
from perdure.api.auth import Authenticator, Permission
from perdure.api.delivery import Courier
from perdure.api.janitor import Janitor
from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.spec.errors import Fault, Invalid, NotFound, TooLarge
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import screen
from perdure.spec.values import MAX_DEPTH, Json, decode, encode, is_too_deep
from perdure.store.transaction import Condition
from perdure.store.work.reach import Listed
from perdure.telemetry import logs
from perdure.telemetry.metrics import REQUESTS

T = TypeVar("T")
R = TypeVar("R", bound=policy.Resource)

MAX_BODY_BYTES = 4_000_000
MAX_UPLOAD_BYTES = 25_000_000
MAX_SMALL_BYTES = 16_000
# As many as the largest ordinary body can hold. Once decoded, each takes 30 times its bytes.
MAX_VALUES = 2_000_000
# Outside strings, a comma or an opening bracket comes before each value.
_TOO_MANY_VALUES = re.compile(rb'(?:(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]){%d}+' % (MAX_VALUES + 1))


def _either_case(name: str) -> str | AliasChoices:
    return AliasChoices(name, to_camel(name)) if "_" in name else name


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=AliasGenerator(validation_alias=_either_case))


class Page(BaseModel, Generic[T]):
    data: list[T]
    next: str | None


def _small(value: Json) -> Json:
    if len(encode(value)) > MAX_SMALL_BYTES:
        raise ValueError(f"must be at most {MAX_SMALL_BYTES // 1000} kB of JSON")
    return value


SmallObject = Annotated[Json, AfterValidator(_small)]
Locale = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,3}$")]
PathId = Annotated[ExternalId, Path()]
Seq = Annotated[int, Query(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=10_000)]


def send(value: object, status: int = 200) -> Response:
    """Writes decimals exactly, which FastAPI's own encoder does not. The route's `response_model` describes it."""
    return Response(encode(value), status, media_type="application/json")


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


class Parts:
    """What the routes of one process share, beside the services."""

    def __init__(self, services: Services, client: Client) -> None:
        self.courier = Courier(services, client)
        self.janitor = Janitor(services, client)
        self.admission = Admission(services)
        self.authenticator = Authenticator(services)
        self.draining = False
        self._must_end_at = float("inf")

    def drain(self, seconds: float) -> None:
        self.draining = True
        self._must_end_at = time.monotonic() + seconds

    def is_out_of_time(self) -> bool:
        """A request that waits then answers with things as they stand, before its connection is cut."""
        return time.monotonic() > self._must_end_at - 6


def parts_of(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


def courier_of(request: Request) -> Courier:
    return parts_of(request).courier


class _ExactRequest(Request):
    # The type as which FastAPI will validate the body, if it will.
    body_type: Any = None

    async def json(self) -> Any:
        body = (await self.body()).removeprefix(b"\xef\xbb\xbf")
        if len(body) > MAX_BODY_BYTES and _TOO_MANY_VALUES.match(body):
            raise TooLarge("too_large", f"The request body has over {MAX_VALUES:,} JSON values.")
        try:
            value = decode(body)
        except (DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid([("body", f"is not usable JSON: {error}")], "invalid_json") from None
        if is_too_deep(value):
            raise Invalid([("body", f"is nested over {MAX_DEPTH} levels deep")], "invalid_json")
        if self.body_type:
            screen(self.body_type, value)
        return value


def action_of(route: APIRoute) -> Action | None:
    permissions = (dependency.call for dependency in route.dependant.dependencies)
    return next((permission.action for permission in permissions if isinstance(permission, Permission)), None)


async def reached(request: Request, resource: R | None, kind: str, name: str) -> R:
    """The resource, if the route's action reaches it for this caller."""
    caller = request.state.caller
    action = request.state.action
    if resource is None or not await services_of(request).db.read(policy.reaches, caller, action, resource):
        raise NotFound(kind, name)
    return resource


def bounds_of(request: Request, listed: Listed) -> list[Condition]:
    return policy.bounds(request.state.caller, request.state.action, listed)


class Route(APIRoute):
    """Authenticates before any of the body is read, and stops reading at the limit."""

    limit = MAX_BODY_BYTES
    changes_things = True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if action_of(self) is None:
            raise TypeError(f"The route {self.path} names no action of the policy.")

        async def guarded(request: Request) -> Response:
            needs_csrf = self.changes_things and request.method != "GET"
            request.state.caller = caller = await parts_of(request).authenticator.of_request(request, needs_csrf)
            logs.subject.set({"tenant": caller.tenant})
            self._check_size(int(request.headers.get("content-length", 0)))
            received = 0

            async def receive() -> Message:
                nonlocal received
                message = await request.receive()
                received += len(message.get("body", b""))
                self._check_size(received)
                return message

            exact = _ExactRequest(request.scope, receive)
            exact.body_type = self.body_field and self.body_field.field_info.annotation
            try:
                return await handle(exact)
            except HTTPException as error:
                # FastAPI wraps whatever is raised while it reads a body.
                raise (error.__cause__ if isinstance(error.__cause__, Fault) else error) from None

        async def measured(request: Request) -> Response:
            started = time.perf_counter()
            status = 499
            try:
                status = (response := await guarded(request)).status_code
                return response
            except Exception as error:
                status = problems.status_of(error)
                raise
            finally:
                REQUESTS.labels(request.method, self.path, status).observe(time.perf_counter() - started)

        return measured

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            raise TooLarge("too_large", f"The request body is over the limit of {self.limit // 1_000_000} MB.")


class UploadRoute(Route):
    limit = MAX_UPLOAD_BYTES


def router(tag: str, route_class: type[Route] = Route) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=problems.DESCRIBED)
