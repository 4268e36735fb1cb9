"""The app as an A2A agent. A context is a conversation, and a task is a turn with those that answer its questions."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict, ParseDict

from perdure.api import following
from perdure.api.runs import cancel_open_run, find_run
from perdure.api.wire import send, services_of
from perdure.engine.runs.lifecycle import Accepted
from perdure.protocols import work
from perdure.spec.data.events import Delta, Reset
from perdure.spec.errors import Fault, NotFound, Overloaded, Unavailable
from perdure.spec.values import Json, digest, dumps, normalized
from perdure.store.work import history, runs, threads
from perdure.store.work.runs import Run

TASK = "a2a_task"
_STATES = {"queued": "SUBMITTED", "running": "WORKING", "waiting": "INPUT_REQUIRED", "cancelled": "CANCELED"}
_OPEN = ("SUBMITTED", "WORKING", "INPUT_REQUIRED")


def card(request: Request) -> Response:
    """It is public, as the protocol expects, and so names only what is open to every caller."""
    services = services_of(request)
    version = services.current
    base = (services.settings.public_url or str(request.base_url)).rstrip("/")
    modes = ["text/plain", "application/json"]
    described = {
        "name": version.app.name,
        "description": version.app.description or version.app.name,
        "version": version.id,
        "supportedInterfaces": [
            {"url": f"{base}/a2a", "protocolBinding": "JSONRPC", "protocolVersion": v} for v in ("1.0", "0.3")
        ],
        "capabilities": {"streaming": True},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {}}}],
        "defaultInputModes": modes,
        "defaultOutputModes": modes,
        "skills": [
            {"id": name, "name": name, "description": about, "tags": [name]}
            for name, about in work.targets(version, False).items()
        ],
    }
    return send(agent_card_to_dict(ParseDict(described, types.AgentCard())))


async def serve(request: Request) -> Response:
    # The SDK has an import cycle, so this must come after its dispatcher.
    from a2a.compat.v0_3.jsonrpc_adapter import JSONRPC03Adapter

    dispatcher = JsonRpcDispatcher(_Handler(request), enable_v0_3_compat=True)
    receive = await work.replayed(request, JSONRPC03Adapter.METHOD_TO_MODEL)
    return await dispatcher.handle_requests(Request(request.scope, receive))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        kind = errors.InternalError if isinstance(fault, Unavailable | Overloaded) else errors.InvalidParamsError
        raise kind(message=fault.message, data={"code": fault.code}) from None


def _whole_numbers(value: Any) -> Any:
    """The protocol has only doubles."""
    if isinstance(value, dict | list):
        return (
            {k: _whole_numbers(v) for k, v in value.items()}
            if isinstance(value, dict)
            else list(map(_whole_numbers, value))
        )
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _ids(run: Run) -> Json:
    return {"taskId": run.metadata.get(TASK, run.id), "contextId": run.conversation or run.id}


class _Handler(RequestHandler):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._db = services_of(request).db

    async def _latest(self, task_id: str) -> Run:
        try:
            run, _ = await find_run(self._request, task_id if task_id.isalnum() else "-")
        except NotFound:
            raise errors.TaskNotFoundError from None
        if run.parent_id or work.user_of(self._request) not in (None, run.owner):
            raise errors.TaskNotFoundError
        later = await self._db.read(runs.newest_of_thread, run.thread_id, 0, 100)
        return next((other for other in later if other.metadata.get(TASK) == task_id), run)

    async def _state(self, run: Run) -> str:
        thread, first = await self._db.read(
            lambda tx: (threads.get(tx, run.thread_id), runs.first_open(tx, run.thread_id))
        )
        asking = (
            run.progress.status == "completed"
            and thread.form
            and (await self._db.read(runs.last, thread.id)).id == run.id
        )
        behind_a_wait = run.progress.status == "queued" and first and first.progress.status == "waiting"
        return (
            "INPUT_REQUIRED"
            if asking or behind_a_wait
            else _STATES.get(run.progress.status, run.progress.status.upper())
        )

    async def _task(self, run: Run) -> Any:
        state = await self._state(run)
        ids = _ids(run)
        task: Json = {"id": ids["taskId"], "contextId": ids["contextId"], "status": {"state": f"TASK_STATE_{state}"}}
        if state == "COMPLETED":
            is_data = not run.conversation and isinstance(run.result.output, dict) and not run.flow_speaks_text
            part = {"data": json.loads(dumps(run.result.output))} if is_data else {"text": work.words_of(run)}
            sources = json.loads(dumps({"citations": work.citations_of(run)}))
            task["artifacts"] = [{"artifactId": "reply", "parts": [part], "metadata": sources}]
        elif state not in ("SUBMITTED", "WORKING"):
            text = trouble["message"] if (trouble := work.trouble_of(self._request, run)) else work.words_of(run)
            task["status"]["message"] = {
                "messageId": digest(run.id, state),
                "role": "ROLE_AGENT",
                "parts": [{"text": text}],
                **ids,
            }
        return ParseDict(task, types.Task())

    async def _blocks(self, message: Any, user: str | None) -> list[Json]:
        blocks = []
        for part in message.parts:
            match part.WhichOneof("content"):
                case "text":
                    blocks.append({"type": "text", "text": part.text})
                case "data":
                    blocks.append({"type": "data", "data": normalized(_whole_numbers(MessageToDict(part.data)))})
                case "raw":
                    blocks.append(await work.file_block(self._request, user, part.filename, part.media_type, part.raw))
                case _:
                    raise work.no_fetching()
        return blocks

    async def _accept(self, message: Any) -> Accepted:
        user = work.user_of(self._request)
        metadata = normalized(MessageToDict(message.metadata))
        metadata.pop(TASK, None)
        if not message.message_id:
            raise errors.InvalidParamsError(message="The message needs a messageId.")
        key = digest(user, message.context_id, message.task_id, message.message_id)
        skill = metadata.get("skill")
        conversation = message.context_id or f"a2a-{digest(work.caller_of(self._request).id, key)[:20]}"
        ask = work.Ask(
            skill if skill is None else str(skill), await self._blocks(message, user), user, conversation, key, metadata
        )
        if message.task_id:
            run = await self._latest(message.task_id)
            if message.context_id not in ("", run.conversation or run.id):
                raise errors.InvalidParamsError(message="The task belongs to another context.")
            if run.conversation is None or (
                await self._state(run) not in _OPEN and run.metadata.get("a2a_message") != key
            ):
                raise errors.UnsupportedOperationError(message="This task takes no more messages.")
            ask.target = run.flow
            ask.conversation = run.conversation
            ask.metadata |= {TASK: message.task_id, "a2a_message": key}
        return await work.begin(self._request, ask)

    async def _follow(self, accepted: Accepted) -> AsyncGenerator[Any]:
        ids = _ids(accepted.run)
        append = False
        yield ParseDict(
            {"id": ids["taskId"], "contextId": ids["contextId"], "status": {"state": "TASK_STATE_WORKING"}},
            types.Task(),
        )
        async with aclosing(work.follow(self._request, accepted)) as events:
            async for event in events:
                body = event.body if event else None
                if isinstance(body, Delta) and accepted.run.conversation:
                    artifact = {"artifactId": "reply", "parts": [{"text": body.text}]}
                    yield ParseDict({**ids, "artifact": artifact, "append": append}, types.TaskArtifactUpdateEvent())
                if isinstance(body, Delta | Reset):
                    append = isinstance(body, Delta)
        task = await self._task(await work.run_of(self._request, accepted))
        place = {"task_id": ids["taskId"], "context_id": ids["contextId"]}
        for whole in task.artifacts:
            yield types.TaskArtifactUpdateEvent(**place, artifact=whole, last_chunk=True)
        yield types.TaskStatusUpdateEvent(**place, status=task.status)

    async def on_message_send(self, params: Any, context: ServerCallContext) -> Any:
        with _translated():
            accepted = await self._accept(params.message)
            if not params.configuration.return_immediately:
                await following.at_rest(self._request, accepted)
            return await self._task(await work.run_of(self._request, accepted))

    async def on_message_send_stream(self, params: Any, context: ServerCallContext) -> AsyncGenerator[Any]:
        with _translated():
            async for event in self._follow(await self._accept(params.message)):
                yield event

    async def on_subscribe_to_task(self, params: Any, context: ServerCallContext) -> AsyncGenerator[Any]:
        with _translated():
            if await self._state(run := await self._latest(params.id)) not in _OPEN:
                raise errors.UnsupportedOperationError(message="The task has ended.")
            thread = await self._db.read(threads.get, run.thread_id)
            async for event in self._follow(Accepted(thread, run, await self._db.read(history.before_run, run), False)):
                yield event

    async def on_get_task(self, params: Any, context: ServerCallContext) -> Any:
        with _translated():
            return await self._task(await self._latest(params.id))

    async def on_cancel_task(self, params: Any, context: ServerCallContext) -> Any:
        with _translated():
            if (run := await self._latest(params.id)).progress.ended_at is not None:
                raise errors.TaskNotCancelableError
            await cancel_open_run(self._request, await self._db.read(threads.get, run.thread_id), None, run.id)
            return await self._task(await self._db.read(runs.get, run.id))

    async def on_list_tasks(self, params: Any, context: ServerCallContext) -> Any:
        with _translated():
            caller = work.caller_of(self._request)
            size = min(max(params.page_size, 0) or 50, 100)
            filters = {"owner": work.user_of(self._request), "conversation": params.context_id or None}
            found, after = await self._db.read_bulk(runs.newest, caller.tenant, filters, params.page_token, size)
            firsts = [run for run in found if TASK not in run.metadata and not run.parent_id and not run.hops]
            tasks = [await self._task(await self._latest(run.id)) for run in firsts]
        tasks = [task for task in tasks if params.status in (0, task.status.state)]
        for task in () if params.include_artifacts else tasks:
            task.ClearField("artifacts")
        return types.ListTasksResponse(tasks=tasks, next_page_token=after or "", page_size=size, total_size=len(tasks))

    async def _no_pushing(self, params: Any, context: ServerCallContext) -> Any:
        """It would mean calling an address that a caller gave."""
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_pushing
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_pushing

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> Any:
        raise errors.UnsupportedOperationError
