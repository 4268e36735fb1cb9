"""A model's server on loopback that follows a script."""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from typing import Self

from aiohttp import web

from perdure.spec.values import Json
from perdure.testing.background import in_background
from perdure.testing.dialects import DIALECTS, Spoken
from perdure.testing.script import Call, Chunks, Move, Refuse, Say, as_deltas, as_message, transcript_fault

NAME = "scripted"
_HAS_TEXT = re.compile(r'\Adata: .*"content"|text[._]delta')
_HEAD = {"id": "chatcmpl-scripted", "created": 0, "model": NAME}


class ScriptedModel:
    """A model's server on this machine, which runs inside a `with` block. It speaks all three of the models' APIs.

    It plays the moves given to `script`, and after those asks `respond`. With `remember=False` it keeps no requests.
    """

    def __init__(self, respond: Callable[[Json], Move] | None = None, remember: bool = True) -> None:
        self.respond = respond
        """Given a request's body, returns the move to make once the script is used up."""
        self.url = ""
        """The server's base URL, once it runs."""
        self.requests: list[Json] = []
        """The body of each request since `script` was last called, in order, in the form of a chat completion."""
        self.received: list[tuple[str, Json]] = []
        """The path of each of those requests, and its body exactly as it was sent."""
        self.headers: list[dict[str, str]] = []
        """The headers of each of those requests, with names in lower case."""
        self.faults: list[str] = []
        """For each transcript that a strict server would refuse, the reason."""
        self.abandoned = 0
        """How many streams the client closed before their end."""
        self._remember = remember
        self._moves: deque[Move] = deque()
        self._exit = ExitStack()

    def script(self, *moves: Move) -> None:
        """Begins afresh with these moves, one for each request."""
        self._moves = deque(moves)
        self.requests = []
        self.received = []
        self.headers = []
        self.abandoned = 0

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make this an app's default model."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "scripted-key",
            "OPENAI_MODEL": NAME,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "scripted-key",
        }

    def __enter__(self) -> Self:
        self._exit.enter_context(in_background(self.serving()))
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Runs the server on the current event loop, for use with `async with`."""
        app = web.Application(client_max_size=100_000_000)
        for path in ("/v1/chat/completions", *DIALECTS):
            app.router.add_post(path, self._complete)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            yield
        finally:
            await runner.cleanup()

    def _next_move(self, body: Json) -> Move:
        if fault := transcript_fault(body["messages"]):
            self.faults.append(fault)
            return Refuse(400, fault)
        if self._moves:
            return self._moves.popleft()
        return self.respond(body) if self.respond else Refuse(400, "The script has no move left.")

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        sent = await request.json()
        dialect = DIALECTS.get(request.path)
        body = dialect.as_chat(sent) if dialect else sent
        if self._remember:
            self.received.append((request.path, sent))
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in request.headers.items()})
        move = self._next_move(body)
        if isinstance(move, Refuse):
            return web.json_response({"error": {"message": move.message}}, status=move.status, headers=move.headers)
        if isinstance(move, Chunks):
            return await self._stream(request, move)
        move = Say(move) if isinstance(move, str) else [move] if isinstance(move, Call) else move
        message, reason = as_message(move)
        deltas = as_deltas(message)
        usage = {"prompt_tokens": len(await request.read()) // 4, "completion_tokens": len(deltas)}
        usage["total_tokens"] = sum(usage.values())
        pause = move.pause if isinstance(move, Say) else 0
        if dialect:
            words = [delta["content"] for delta in deltas if "content" in delta]
            spoken = Spoken(message, words, reason, usage["prompt_tokens"], usage["completion_tokens"])
            return await self._stream(request, Chunks(list(dialect.events(spoken)), pause))
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reason}
            return web.json_response({**_HEAD, "object": "chat.completion", "choices": [choice], "usage": usage})
        choices: list[Json] = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": reason}]
        head = {**_HEAD, "object": "chat.completion.chunk"}
        chunks: list[Json] = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
        chunks += [{**head, "choices": [], "usage": usage}] if body.get("stream_options") else []
        return await self._stream(request, Chunks(chunks, pause))

    async def _stream(self, request: web.Request, move: Chunks) -> web.StreamResponse:
        if request.path in DIALECTS:
            frames = [f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n" for event in move.chunks]
        else:
            frames = [*(f"data: {json.dumps(chunk)}\n\n" for chunk in move.chunks), "data: [DONE]\n\n"]
        if not move.pause:
            return web.Response(text="".join(frames), content_type="text/event-stream")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            for frame in frames:
                await asyncio.sleep(move.pause if _HAS_TEXT.search(frame) else 0)
                await response.write(frame.encode())
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned += 1
            raise
        return response
