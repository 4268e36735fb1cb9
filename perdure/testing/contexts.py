"""A `ToolContext` for calling a tool directly, with its files, memory and workspace held in this process."""

import asyncio
import mimetypes
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from perdure.engine.workspace_rules import check_fit, checked_path
from perdure.memory.records import Origin, check_filter, draft_entry, fitting
from perdure.runtime.loader import Loaded
from perdure.runtime.shared_modules import loaded_in_program
from perdure.spec.app import App
from perdure.spec.errors import Fault, NotFound
from perdure.spec.memory import MemorySchema
from perdure.spec.values import Json, normalized
from perdure.spec.version import Version
from perdure.store.apps.releases import DEFAULT_TENANT
from perdure.store.memory.memories import Entry
from perdure.store.transaction import new_id
from perdure.testing.local_calls import LocalCalls
from perdure.testing.model import ScriptedModel
from perdure.tools.context import Denied, ToolContext, ToolError, UserFile, UserFiles
from perdure.tools.toolbox import Toolbox


def tool_context(
    app: str | Path | None = None,
    *,
    user: str | None = "test-user",
    tenant: str = DEFAULT_TENANT,
    files: Mapping[str, bytes] | Sequence[UserFile] = (),
    workspace: Mapping[str, bytes] | None = None,
    entities: Mapping[str, str | None] | None = None,
    locale: str = "en",
    timezone: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    conversation_id: str | None = "test-conversation",
    idempotency_key: str | None = None,
    now: datetime | None = None,
    model: ScriptedModel | None = None,
) -> ToolContext:
    """Builds a context for a unit test of a tool, plain or async. It needs no server.

    `files` gives the uploads, as bytes by file name; each name is also the file's id. `workspace` gives the files that
    the workspace begins with, by path. Memory begins empty, and its search ranks records by the words that they share
    with the query. With `app`, the app's folder, records must fit the memory schemas of its app.yaml. Without it, any
    record is taken. Permission levels are not checked. `model` answers the OpenAI clients, and nothing is recorded.
    `ctx.call` checks the arguments, and calls the function. The other arguments become the fields of the same names.
    """
    loaded = None
    if app is not None:
        with loaded_in_program(app) as loaded:
            pass
    settings = loaded.version.app if loaded else App(name="test")
    run_id = new_id()
    source = {"kind": "tool", "run_id": run_id, "conversation_id": conversation_id}
    inner = LocalCalls(settings if loaded else None, model)
    timezone = timezone or settings.timezone
    inner.ctx = ToolContext(
        tenant=tenant,
        idempotency_key=idempotency_key or new_id(),
        files=_uploads(files),
        memory=_LocalMemory(loaded, tenant, user, source),
        workspace=_LocalWorkspace(workspace or {}, settings.limits.workspace_mb * 1_000_000),
        entities=dict.fromkeys(settings.entities) | dict(entities or {}),
        locale=locale,
        timezone=timezone,
        now=now or datetime.now(ZoneInfo(timezone)),
        attributes=dict(attributes or {}),
        metadata=dict(metadata or {}),
        conversation_id=conversation_id,
        run_id=run_id,
        _user=user,
        _inner=inner,
        _loop=_waiting_loop(),
    )
    return inner.ctx


@cache
def _waiting_loop() -> asyncio.AbstractEventLoop:
    """`ctx.wait` blocks its caller, so what it awaits cannot run on an async test's own loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tool contexts", daemon=True).start()
    return loop


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise ToolError(fault.code, fault.message) from None


def _uploads(files: Mapping[str, bytes] | Sequence[UserFile]) -> UserFiles:
    if isinstance(files, Mapping):
        files = [
            UserFile(name, name, mimetypes.guess_type(name)[0] or "application/octet-stream", data)
            for name, data in files.items()
        ]
    by_id = {file.id: file for file in files}

    async def fetch(file_id: str) -> UserFile:
        if file_id not in by_id:
            raise ToolError("file_not_found", NotFound("file", file_id).message)
        return by_id[file_id]

    return UserFiles(fetch)


class _LocalWorkspace:
    def __init__(self, files: Mapping[str, bytes], quota: int) -> None:
        self._files = {checked_path(path): data for path, data in files.items()}
        self._quota = quota

    async def paths(self) -> list[str]:
        return sorted(self._files)

    async def read(self, path: str) -> bytes:
        with _as_tool_errors():
            if checked_path(path) not in self._files:
                raise NotFound("file", path)
            return self._files[checked_path(path)]

    async def write(self, path: str, data: bytes) -> None:
        with _as_tool_errors():
            files = self._files | {checked_path(path): data}
            check_fit({name: len(content) for name, content in files.items()}, self._quota)
        self._files = files


class _LocalMemory:
    def __init__(self, loaded: Loaded | None, tenant: str, user: str | None, source: Json) -> None:
        self._version = loaded.version if loaded else None
        self._toolbox = loaded.toolbox if loaded else Toolbox()
        self._tenant = tenant
        self._user = user
        self._source = source
        self._entries: dict[str, Entry] = {}
        self._revision = 0

    def _version_with(self, schema: str, indexed: Sequence[str] = ()) -> Version:
        """With no app, every name stands for a schema that takes any object and can be filtered by any field."""
        if self._version:
            return self._version
        anything = MemorySchema.model_validate({"schema": {"type": "object"}, "index": indexed})
        app = App(name="test").model_copy(update={"memory": {schema: anything}})
        return Version(app=app, tools={})

    async def write(self, schema: str, data: Any) -> Json:
        version = self._version_with(schema)
        origin = Origin(new_id(), self._tenant, self._user, self._source)
        with _as_tool_errors():
            if version.memory_schema(schema).scope == "user" and self._user is None:
                raise Denied("no_user", f"Memory {schema} belongs to a user, and this work has none.")
            entry = draft_entry(version, self._toolbox.conform_record, origin, "test", schema, normalized(data))
        self._revision += 1
        entry.born = self._revision
        self._entries[entry.record] = entry
        return entry.public()

    async def search(
        self, schema: str, query: str = "", filter: Json | None = None, top_k: int | None = None
    ) -> list[Json]:
        wanted = normalized(filter or {})
        with _as_tool_errors():
            memory = self._version_with(schema, list(wanted)).memory_schema(schema)
            check_filter(memory, wanted)
        entries = fitting([entry for entry in self._entries.values() if entry.schema == schema], wanted)
        records = [entry.public() | {"score": _shared_words(query, entry.text)} for entry in entries]
        records.sort(key=lambda record: (record["score"] or 0, record["revision"]), reverse=True)
        return records[: top_k or memory.top_k]


def _shared_words(query: str, text: str) -> float | None:
    """The share of the query's words that the text holds. None with no query."""
    words = query.casefold().split()
    return sum(word in text.casefold() for word in words) / len(words) if words else None
