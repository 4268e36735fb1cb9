"""Giving a task to a remote A2A agent."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict

from perdure.remote.web import client_for, explained, filled
from perdure.spec.remotes import Service
from perdure.spec.values import Json, digest, dumps, preview
from perdure.tools.context import ToolContext, ToolError, Unsure

_STATES = types.TaskState
_UNDER_WAY = (_STATES.TASK_STATE_SUBMITTED, _STATES.TASK_STATE_WORKING)
_REFUSALS = (InvalidParamsError, TaskNotFoundError, UnsupportedOperationError)


async def card_of(name: str, service: Service, http: Any) -> Any:
    with explained(name, sent=False):
        return await A2ACardResolver(http, filled(service.a2a)).get_agent_card()


def _answer(state: str, parts: Iterable[Any], task_id: str | None) -> Json:
    shown = [MessageToDict(part) for part in parts]
    texts = [
        part["text"] if "text" in part else part.get("url", "[a file was left out]")
        for part in shown
        if "data" not in part
    ]
    return {
        "state": state,
        "text": "".join(texts),
        "data": [part["data"] for part in shown if "data" in part],
        "task_id": task_id,
    }


async def ask(name: str, service: Service, arguments: Json, ctx: ToolContext, timeout: float) -> Json:
    """Each conversation has one context with the agent, so that it can remember."""
    arguments = dict(arguments)
    context_id = digest(ctx.tenant, ctx.user_if_any, ctx.conversation_id or ctx.run_id, name)
    message = {
        "messageId": ctx.idempotency_key,
        "role": "ROLE_USER",
        "contextId": context_id,
        "taskId": arguments.pop("task_id", ""),
    }
    message["parts"] = [
        {"text": arguments["task"]} if arguments.keys() == {"task"} else {"data": json.loads(dumps(arguments))}
    ]
    async with client_for(service, filled(service.a2a), timeout) as http:
        with explained(name, sent=False):
            config = ClientConfig(
                streaming=False, httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
            )
            client = ClientFactory(config).create(await card_of(name, service, http))
        with explained(name):
            try:
                (reply,) = [
                    each
                    async for each in client.send_message(ParseDict({"message": message}, types.SendMessageRequest()))
                ]
            except _REFUSALS as error:
                raise ToolError("service_refused", preview(str(error), 1000)) from None
            if not reply.HasField("task"):
                return _answer("completed", reply.message.parts, None)
            task = reply.task
            try:
                while task.status.state in _UNDER_WAY:
                    await asyncio.sleep(0.5)
                    task = await client.get_task(types.GetTaskRequest(id=task.id))
            except asyncio.CancelledError:
                with suppress(Exception):
                    await asyncio.wait_for(client.cancel_task(types.CancelTaskRequest(id=task.id)), 2)
                raise
            except Exception as error:
                raise Unsure("service_failed", f"Service {name} took the task, and then fell silent.") from error
    state = _STATES.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")
    made = [part for artifact in task.artifacts for part in artifact.parts]
    answer = _answer(state, made if made and state == "completed" else task.status.message.parts, task.id)
    if state not in ("completed", "input-required"):
        raise ToolError("agent_failed", preview(f"The agent's task ended as {state}. {answer['text']}", 1000))
    return answer
