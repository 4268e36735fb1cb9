"""The same kind of front for every peer as Perdure has: FastAPI on uvicorn, in one process with its worker."""

import asyncio
import json
import sys
from collections import defaultdict

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

# Tokens on their way to a client, by conversation. In process and not durable, which is the cheapest that it can be.
TOKENS = defaultdict(asyncio.Queue)


class Message(BaseModel):
    content: str


def serve(lifespan, turn):
    """`turn(conversation, text)` gives the answer."""
    app = FastAPI(lifespan=lifespan)

    @app.get("/healthz")
    async def health():
        return {}

    @app.post("/v1/conversations/{id}/messages")
    async def send(id: str, message: Message, request: Request):
        if "text/event-stream" not in request.headers.get("accept", ""):
            return {"reply": {"content": await turn(id, message.content)}}
        tokens, task = TOKENS[id], asyncio.create_task(turn(id, message.content))
        task.add_done_callback(lambda _: tokens.put_nowait(None))

        async def frames():
            while (text := await tokens.get()) is not None:
                yield f"event: delta\ndata: {json.dumps({'text': text})}\n\n"
            del TOKENS[id]
            yield f"event: turn.completed\ndata: {json.dumps({'reply': {'content': task.result()}})}\n\n"

        return StreamingResponse(frames(), media_type="text/event-stream")

    uvicorn.run(app, port=int(sys.argv[sys.argv.index("--port") + 1]), log_level="warning", timeout_keep_alive=75)
