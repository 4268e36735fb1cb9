"""What a tool is given, and what it raises."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class ToolError(Exception):
    """Says that the tool changed nothing. The model sees the code and the message."""

    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable


class Unsure(Exception):
    """A call that may or may not have taken effect. Unlike another exception's, its message is safe to show."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Denied(ToolError):
    """The caller may not do this."""


@dataclass(frozen=True)
class UserFile:
    id: str
    name: str
    media_type: str
    data: bytes = field(repr=False)


class UserFiles:
    """The uploads that the current user may read."""

    def __init__(self, fetch: Callable[[str], Awaitable[UserFile]]) -> None:
        self._fetch = fetch

    async def get(self, file_id: str) -> UserFile:
        return await self._fetch(file_id)


class Memories(Protocol):
    """The records of the current user, role or tenant, as each schema's scope says."""

    async def write(self, schema: str, data: Any) -> dict[str, Any]:
        """Raises `ToolError` if the data breaks the schema or a validator."""

    async def search(
        self, schema: str, query: str = "", filter: dict[str, Any] | None = None, top_k: int | None = None
    ) -> list[dict[str, Any]]: ...


class WorkspaceFiles(Protocol):
    """The files of the conversation, or of a run that has none."""

    async def paths(self) -> list[str]: ...
    async def read(self, path: str) -> bytes: ...
    async def write(self, path: str, data: bytes) -> None: ...


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Who the call is for. A parameter of this type is hidden from the model, which cannot set any of it."""

    tenant: str
    # The same for every attempt at this call, and for no other call.
    idempotency_key: str
    files: UserFiles
    memory: Memories
    workspace: WorkspaceFiles
    entities: dict[str, str | None]
    locale: str
    attributes: dict[str, Any]
    metadata: dict[str, Any]
    conversation_id: str | None
    run_id: str
    _user: str | None
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop, repr=False)

    @property
    def user(self) -> str:
        if self._user is None:
            raise Denied("no_user", "This needs a signed-in user, and the request names none.")
        return self._user

    @property
    def user_if_any(self) -> str | None:
        return self._user

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """Awaits from a plain function, as in `ctx.wait(ctx.files.get(file_id))`."""
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()
