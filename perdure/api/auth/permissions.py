"""The parameter by which a route names its action, and receives its call."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from perdure.api.auth.credentials import call_of
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.calls import Call


class Permission(HTTPBearer):
    """Refuses ahead of the use case, so that a 403 comes before a 422. It also describes the scheme in OpenAPI."""

    def __init__(self, action: Action) -> None:
        super().__init__(scheme_name="bearer")
        self.action = action

    async def __call__(self, request: HTTPConnection) -> Any:
        assert isinstance(request, Request)  # No route is a WebSocket.
        caller: Caller = request.state.caller  # `routing.Route` has authenticated it.
        policy.require(caller, self.action)
        return call_of(request, caller)


def may(action: Action) -> Any:
    return Depends(Permission(action))


Chatter = Annotated[Call, may(Action.CONVERSE)]


Reader = Annotated[Call, may(Action.READ_WORK)]


Backend = Annotated[Call, may(Action.ACT_FOR_USERS)]


Inspector = Annotated[Call, may(Action.INSPECT)]


Auditor = Annotated[Call, may(Action.AUDIT)]


Admin = Annotated[Call, may(Action.ADMINISTER)]
