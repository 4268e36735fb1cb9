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

from perdure.api import following
from perdure.api.runs import find_run
from perdure.api.search import Search, search_for
from perdure.api.wire import services_of
from perdure.protocols import work
from perdure.service import policy
from perdure.service.actions import Action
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


def _offered(request: Request, version: Version) -> dict[str, tuple[str, Json, str | None]]:
    """Each tool's description, schema and, if it begins work, its role or flow."""
    caller = work.caller_of(request)
    found = dict[str, tuple[str, Json, str | None]]()
    for name, about in (
        work.targets(version, policy.permits(caller, Action.ADDRESS_PRIVATE)).items()
        if policy.permits(caller, Action.CONVERSE)
        else ()
    ):
        if work.converses(version, name):
            found["chat" if name == version.app.chat_target else f"ask_{name}"] = about, _TALK, name
        else:
            found[f"run_{name}"] = about, version.schema_of(version.flows[name].input or {}) | {"type": "object"}, name
    found |= {"get_run": (*_GET_RUN, None)} if policy.permits(caller, Action.CONVERSE) else {}
    return found | ({"search_knowledge": (*_FIND, None)} if policy.permits(caller, Action.SEARCH) else {})


def _result(data: Json, failed: bool = False) -> types.CallToolResult:
    text = dumps(data)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)], structured_content=json.loads(text), is_error=failed
    )


def _of_run(request: Request, run: Run) -> types.CallToolResult:
    told = {
        "status": run.progress.status,
        "run_id": run.id,
        "conversation_id": run.conversation,
        "reply": run.result.reply,
    }
    trouble = work.trouble_of(request, run)
    output = None if run.conversation else run.result.output
    return _result(
        {k: v for k, v in (told | {"output": output, "error": trouble}).items() if v is not None}, bool(trouble)
    )


async def _call(
    request: Request, version: Version, name: str, target: str | None, arguments: Json
) -> types.CallToolResult:
    user = work.user_of(request)
    if target is None and name == "get_run":
        run, _ = await find_run(request, arguments["run_id"])
        if run.parent_id or user not in (None, run.owner):
            raise Forbidden("wrong_user", "That run is not this user's own.")
        return _of_run(request, run)
    if target is None:
        return _result({"results": (await search_for(request, parse(_SEARCH, arguments | {"user": user}))).results})
    talks = work.converses(version, target)
    block = {"type": "text", "text": arguments["message"]} if talks else {"type": "data", "data": arguments}
    conversation = (talks and arguments.get("conversation_id")) or f"mcp-{new_id()}"
    accepted = await work.begin(request, work.Ask(target, [block], user, conversation))
    await following.at_rest(request, accepted, WAIT_SECONDS)
    return _of_run(request, await work.run_of(request, accepted))


class _Exchange(Response):
    def __init__(self, server: Server[Any], receive: Receive) -> None:
        super().__init__()
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._receive = receive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._manager.run():
            await self._manager.handle_request(scope, self._receive, send)


async def serve(request: Request) -> Response:
    own = ("localhost", "127.0.0.1", "::1", urlsplit(services_of(request).settings.public_url).hostname or "localhost")
    if (origin := request.headers.get("origin")) and origin.partition("://")[2].rsplit(":", 1)[0].strip(
        "[]"
    ) not in own:
        raise Forbidden("wrong_origin", "A page of another site may not call /mcp.")
    if request.method != "POST":
        return Response(status_code=405, headers={"Allow": "POST"})
    version = await work.version_of(request)
    offered = _offered(request, version)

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
            validate(schema, arguments := normalized(params.arguments or {}))
            return await _call(request, version, params.name, target, arguments)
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
    return _Exchange(server, await work.replayed(request, MONOLITH_REQUESTS))
