"""OpenAI's chat completions, over durable conversations."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field

from perdure.api import following, problems
from perdure.api.auth import Chatter
from perdure.api.idempotency import IdempotencyKey
from perdure.api.wire import SmallObject, UploadRoute, router, send, services_of
from perdure.engine.runs.lifecycle import Accepted
from perdure.protocols import work
from perdure.service import policy
from perdure.service.actions import Action
from perdure.spec.data.events import Delta, Reset
from perdure.spec.data.replies import ErrorInfo
from perdure.spec.errors import Fault, Invalid
from perdure.spec.values import Json, decode, digest, encode
from perdure.store.transaction import new_id
from perdure.store.work import bookmarks, history, runs, threads
from perdure.store.work.runs import Run

# For so long, a client's own retry rejoins the turn that its first try began.
REJOIN_SECONDS = 900


class _OpenAiRoute(UploadRoute):
    """A problem also carries `error`, which is where these clients look."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def translated(request: Request) -> Response:
            try:
                return await handle(request)
            except (Fault, RequestValidationError) as error:
                reply = await problems.as_response(request, error)
                problem = decode(bytes(reply.body))
                body = encode(problem | _error({"code": problem["code"], "message": problem["detail"]}))
                return Response(
                    body, reply.status_code, {k: v for k, v in reply.headers.items() if k != "content-length"}
                )

        return translated


routes = router("openai", _OpenAiRoute)


class Said(BaseModel):
    role: str
    content: str | list[Json] | None = None

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [{"text": self.content or ""}]
        return "\n".join(str(part["text"]) for part in parts if "text" in part)


class Completion(BaseModel):
    """Sampling settings, system messages and tools are the app's own, so those that are sent are ignored."""

    model_config = ConfigDict(extra="ignore")

    model: str
    messages: list[Said] = Field(min_length=1, max_length=2000)
    stream: bool | None = False
    stream_options: Json | None = None
    user: str | None = None
    metadata: SmallObject | None = None
    n: int | None = Field(1, ge=1, le=1)


def _error(error: ErrorInfo) -> Json:
    return {"error": {"message": error["message"], "type": error["code"], "code": error["code"], "param": None}}


@routes.get("/models", response_model=dict[str, Any])
async def list_models(request: Request, caller: Chatter) -> Response:
    """The roles and flows that the caller may address."""
    version = await work.version_of(request)
    shared = {"object": "model", "created": 0, "owned_by": version.app.name}
    return send(
        {
            "object": "list",
            "data": [
                {"id": name, **shared} for name in work.targets(version, policy.permits(caller, Action.ADDRESS_PRIVATE))
            ],
        }
    )


async def _blocks(request: Request, user: str | None, said: Said) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": said.text}] if said.text.strip() else []
    for part in said.content if isinstance(said.content, list) else ():
        match part:
            case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
                head, _, data = url.partition(";base64,")
                if not head.startswith("data:"):
                    raise work.no_fetching()
                name = str(part.get("file", {}).get("filename", "image"))
                blocks.append(await work.file_block(request, user, name, head.removeprefix("data:"), data))
            case {"input_audio": {"data": str(data), "format": str(kind)}}:
                blocks.append(await work.file_block(request, user, f"audio.{kind}", f"audio/{kind}", data))
            case {"type": "text"}:
                pass
            case _:
                raise Invalid([("messages", "holds a part that is not text, an image, audio or a file's bytes")])
    return blocks


def _continues(run: Run, answer: str) -> bool:
    """The client's copy of the last answer is the one that we gave."""
    return answer.strip().endswith((*work.WAITING.values(), work.words_of(run).strip() or "\0"))


async def _accept(request: Request, body: Completion, key: str | None) -> Accepted:
    db = services_of(request).db
    caller = work.caller_of(request)
    user = work.user_of(request, body.user)
    talk = [said for said in body.messages if said.role in ("user", "assistant")]
    if not talk or talk[-1].role != "user":
        raise Invalid([("messages", "must end with a message from the user")])
    ask = work.Ask(body.model, await _blocks(request, user, talk[-1]), user, "", key, body.metadata or {})
    named = request.headers.get("x-conversation-id") or ask.metadata.get("conversation_id")

    def mark(messages: list[Said]) -> str:
        return digest(
            caller.tenant,
            caller.id,
            user,
            body.model,
            named,
            [[m.role, m.content] for m in messages[:-2] + messages[-1:]],
        )

    if request.headers.get("x-stainless-retry-count", "0") != "0":
        begun = await db.read(bookmarks.find, mark(talk))
        if begun and begun.created_at > time.time() - REJOIN_SECONDS:
            thread = await db.read(threads.get, begun.thread_id)
            return Accepted(thread, begun, await db.read(history.before_run, begun), False, resent=True)
    last = await db.read(bookmarks.find, mark(talk[:-2])) if len(talk) > 2 and not named else None
    if (
        last
        and last.conversation
        and _continues(last, talk[-2].text)
        and (await db.read(runs.last, last.thread_id)).id == last.id
    ):
        ask.conversation = last.conversation
    else:
        ask.conversation = str(named or f"openai-{digest(caller.id, key)[:20] if key else new_id()}")
        ask.history = [(said.role, said.text) for said in talk[:-1] if said.text.strip()]
    accepted = await work.begin(request, ask)
    await db.write(bookmarks.put, mark(talk), accepted.run)
    return accepted


def _facts(run: Run) -> Json:
    used = run.as_turn()["usage"]
    counts = {"prompt_tokens": used["input_tokens"], "completion_tokens": used["output_tokens"]}
    own = {"run_id": run.id, "conversation_id": run.conversation, "status": run.progress.status}
    return {
        "usage": counts | {"total_tokens": sum(counts.values())},
        "perdure": own | {"citations": work.citations_of(run)},
    }


def _finish(run: Run) -> str:
    return "length" if run.result.reply and run.result.reply["partial"] else "stop"


@routes.post(
    "/chat/completions",
    response_model=dict[str, Any],
    responses={502: {"model": dict[str, Any], "description": "The turn failed. Do not send it again."}},
)
async def complete_chat(
    request: Request, body: Completion, caller: Chatter, idempotency_key: IdempotencyKey = None
) -> Response:
    """`model` names a role or a flow. Messages that continue an earlier answer resume its conversation."""
    accepted = await _accept(request, body, idempotency_key)
    head = {"id": f"chatcmpl-{accepted.run.id}", "created": int(accepted.run.created_at), "model": body.model}
    if body.stream:
        return following.respond_with(_chunks(request, accepted, body, head))
    await following.at_rest(request, accepted)
    run = await work.run_of(request, accepted)
    if trouble := work.trouble_of(request, run):
        # A client's retry would be a new turn, with its effects over again.
        return Response(encode(_error(trouble)), 502, {"x-should-retry": "false"}, "application/json")
    message = {"role": "assistant", "content": work.words_of(run)}
    return send(
        head
        | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": _finish(run)}]}
        | _facts(run)
    )


async def _chunks(request: Request, accepted: Accepted, body: Completion, head: Json) -> AsyncIterator[bytes]:
    def frame(delta: Json | None, finish: str | None = None, **more: object) -> bytes:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return b"data: %s\n\n" % encode(head | {"object": "chat.completion.chunk", "choices": choices, **more})

    yield frame({"role": "assistant", "content": ""})
    shown = ""
    gap = ""
    async with aclosing(work.follow(request, accepted)) as events:
        async for event in events:
            if event is None:
                yield b": still here\n\n"
            elif isinstance(event.body, Reset):  # What was sent cannot be taken back.
                shown = ""
                gap = "\n\n"
            elif isinstance(event.body, Delta) and accepted.run.conversation:
                yield frame({"content": gap + event.body.text})
                shown = shown + event.body.text
                gap = ""
    run = await work.run_of(request, accepted)
    if trouble := work.trouble_of(request, run):
        yield b"data: %s\n\n" % encode(_error(trouble))
        return
    if (words := work.words_of(run)) != shown:
        yield frame({"content": ("\n\n" if shown else gap) + words})
    facts = _facts(run)
    yield frame({}, _finish(run), perdure=facts["perdure"])
    if (body.stream_options or {}).get("include_usage"):
        yield frame(None, usage=facts["usage"])
    yield b"data: [DONE]\n\n"
