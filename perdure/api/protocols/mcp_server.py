"""The app as an MCP server. It keeps no session, so any replica can answer any request."""

import json
from typing import Any
from urllib.parse import urlsplit

from fastapi import Request, Response
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.methods import MONOLITH_REQUESTS
from pydantic import TypeAdapter
from starlette.types import Receive, Scope, Send

from perdure.api.protocols.requests import replayed, user_of
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.knowledge.search import Search, search
from perdure.service.work import addressing, streams, tasks
from perdure.spec.errors import Fault, Forbidden
from perdure.spec.schemas import object_of, parse, validate
from perdure.spec.values import Json, dumps, normalized
from perdure.spec.version import Version
from perdure.store.transaction import new_id
from perdure.store.work.runs import Run

# Clients give up after a minute. By then they have been told the run's id.
WAIT_SECONDS = 50
_SEARCH = TypeAdapter(Search)


_TALK = object_of(
    {"message": {"type": "string"}}, conversation_id={"type": "string", "description": "To go on with an earlier one."}
)
_GET_RUN = (
    "See how a run or a turn stands that was still running or waiting.",
    object_of({"run_id": {"type": "string"}}),
)
_FIND = (
    "Search the knowledge base.",
    object_of({"query": {"type": "string"}}, top_k={"type": "integer", "minimum": 1, "maximum": 100}),
)


def _offered(call: Call, version: Version) -> dict[str, tuple[str, Json, str | None]]:
    """Each tool's description, schema and, if it begins work, its role or flow."""
    caller = call.caller
    found = dict[str, tuple[str, Json, str | None]]()
    may_converse = policy.permits(caller, Action.CONVERSE)
    targets = addressing.targets(version, policy.permits(caller, Action.ADDRESS_PRIVATE)) if may_converse else {}
    for name, about in targets.items():
        if addressing.converses(version, name):
            found["chat" if name == version.app.chat_target else f"ask_{name}"] = about, _TALK, name
        else:
            found[f"run_{name}"] = about, version.schema_of(version.flows[name].input or {}) | {"type": "object"}, name
    if may_converse:
        found["get_run"] = (*_GET_RUN, None)
    if policy.permits(caller, Action.SEARCH):
        found["search_knowledge"] = (*_FIND, None)
    return found


def _result(data: Json, failed: bool = False) -> types.CallToolResult:
    text = dumps(data)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)], structured_content=json.loads(text), is_error=failed
    )


async def _of_run(call: Call, run: Run) -> types.CallToolResult:
    told = {
        "status": run.progress.status,
        "run_id": run.id,
        "conversation_id": run.conversation,
        "reply": run.result.reply,
        "notice": run.notice,
        "said_before": await addressing.missed_before(call, run) or None,
    }
    error = addressing.error_of(call, run)
    output = None if run.conversation else run.result.output
    return _result({k: v for k, v in (told | {"output": output, "error": error}).items() if v is not None}, bool(error))


async def _call(
    call: Call, user: str | None, version: Version, name: str, target: str | None, arguments: Json
) -> types.CallToolResult:
    if target is None and name == "get_run":
        return await _of_run(call, await tasks.get_own_run(call, arguments["run_id"], user))
    if target is None:
        found = await search(call, parse(_SEARCH, arguments | {"user": user}))
        return _result({"results": found["results"]})
    talks = addressing.converses(version, target)
    block = {"type": "text", "text": arguments["message"]} if talks else {"type": "data", "data": arguments}
    conversation = (talks and arguments.get("conversation_id")) or f"mcp-{new_id()}"
    accepted = await addressing.begin(call, addressing.Submission(target, [block], user, conversation))
    await streams.at_rest(call, accepted, WAIT_SECONDS)
    return await _of_run(call, await addressing.run_of(call, accepted))


class _Exchange(Response):
    def __init__(self, server: Server[Any], receive: Receive) -> None:
        super().__init__()
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._receive = receive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._manager.run():
            await self._manager.handle_request(scope, self._receive, send)


async def serve(request: Request, call: Call) -> Response:
    own = ("localhost", "127.0.0.1", "::1", urlsplit(call.services.settings.public_url).hostname or "localhost")
    origin = request.headers.get("origin", "")
    host = origin.partition("://")[2].rsplit(":", 1)[0].strip("[]")
    if origin and host not in own and origin not in call.services.settings.cors_origins:
        raise Forbidden("wrong_origin", "A page of another site may not call /mcp.")
    if request.method != "POST":
        return Response(status_code=405, headers={"Allow": "POST"})
    version = await call.services.releases.stable(call.caller.tenant)
    offered = _offered(call, version)

    async def list_tools(ctx: Any, params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                description=about,
                input_schema=json.loads(dumps(schema)),
                annotations=types.ToolAnnotations(read_only_hint=target is None),
            )
            for name, (about, schema, target) in offered.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in offered:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r} for this credential.")
        _, schema, target = offered[params.name]
        try:
            arguments = normalized(params.arguments or {})
            validate(schema, arguments)
            return await _call(call, user_of(request, call), version, params.name, target, arguments)
        except Fault as fault:
            return _result({"error": fault.as_dict()}, failed=True)

    app = version.app
    server: Server[Any] = Server(
        app.name,
        version=version.id,
        instructions=app.description or None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    return _Exchange(server, await replayed(request, MONOLITH_REQUESTS))
