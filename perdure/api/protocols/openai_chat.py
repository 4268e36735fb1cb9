"""OpenAI's chat completions, over durable conversations."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field

from perdure.api import problems, sse
from perdure.api.auth.permissions import Chatter
from perdure.api.parameters import IdempotencyKey
from perdure.api.protocols.requests import user_of
from perdure.api.routing import UploadRoute, router, send
from perdure.engine.runs.lifecycle import Accepted
from perdure.service.calls import Call
from perdure.service.inputs import SmallObject
from perdure.service.work import addressing, streams, tasks
from perdure.spec.data.events import Delta, Reset
from perdure.spec.data.replies import ErrorInfo
from perdure.spec.errors import Fault, Invalid
from perdure.spec.values import Json, decode, digest, encode
from perdure.store.transaction import new_id
from perdure.store.work.runs import Run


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


class ChatMessage(BaseModel):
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
    messages: list[ChatMessage] = Field(min_length=1, max_length=2000)
    stream: bool | None = False
    stream_options: Json | None = None
    user: str | None = None
    metadata: SmallObject | None = None
    n: int | None = Field(1, ge=1, le=1)


def _error(error: ErrorInfo) -> Json:
    return {"error": {"message": error["message"], "type": error["code"], "code": error["code"], "param": None}}


@routes.get("/models", response_model=dict[str, Any])
async def list_models(call: Chatter) -> Response:
    """The roles and flows that the caller may address."""
    version, targets = await addressing.list_targets(call)
    shared = {"object": "model", "created": 0, "owned_by": version.app.name}
    return send(
        {
            "object": "list",
            "data": [{"id": name, **shared} for name in targets],
        }
    )


async def _blocks(call: Call, user: str | None, said: ChatMessage) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": said.text}] if said.text.strip() else []
    for part in said.content if isinstance(said.content, list) else ():
        match part:
            case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
                head, _, data = url.partition(";base64,")
                if not head.startswith("data:"):
                    raise addressing.no_fetching()
                name = str(part.get("file", {}).get("filename", "image"))
                blocks.append(await addressing.file_block(call, user, name, head.removeprefix("data:"), data))
            case {"input_audio": {"data": str(data), "format": str(kind)}}:
                blocks.append(await addressing.file_block(call, user, f"audio.{kind}", f"audio/{kind}", data))
            case {"type": "text"}:
                pass
            case _:
                raise Invalid([("messages", "holds a part that is not text, an image, audio or a file's bytes")])
    return blocks


async def _accept(request: Request, call: Call, body: Completion, key: str | None) -> Accepted:
    caller = call.caller
    user = user_of(request, call, body.user)
    talk = [said for said in body.messages if said.role in ("user", "assistant")]
    if not talk or talk[-1].role != "user":
        raise Invalid([("messages", "must end with a message from the user")])
    ask = addressing.Submission(body.model, await _blocks(call, user, talk[-1]), user, "", key, body.metadata or {})
    named = request.headers.get("x-conversation-id") or ask.metadata.get("conversation_id")

    def mark(messages: list[ChatMessage]) -> str:
        return digest(
            caller.tenant,
            caller.id,
            user,
            body.model,
            named,
            [[m.role, m.content] for m in messages[:-2] + messages[-1:]],
        )

    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
    if is_retry and (begun := await tasks.rejoin_bookmarked(call, mark(talk))):
        return begun
    if len(talk) > 2 and not named:
        ask.conversation = await tasks.conversation_ending_with(call, mark(talk[:-2]), talk[-2].text) or ""
    if not ask.conversation:
        ask.conversation = str(named or f"openai-{digest(caller.id, key)[:20] if key else new_id()}")
        ask.history = [(said.role, said.text) for said in talk[:-1] if said.text.strip()]
    return await tasks.begin_bookmarked(call, ask, mark(talk))


def _facts(run: Run) -> Json:
    used = run.as_turn()["usage"]
    counts = {"prompt_tokens": used["input_tokens"], "completion_tokens": used["output_tokens"]}
    own = {"run_id": run.id, "conversation_id": run.conversation, "status": run.progress.status}
    return {
        "usage": {
            **counts,
            "total_tokens": sum(counts.values()),
            "prompt_tokens_details": {"cached_tokens": used["cached_tokens"]},
            "completion_tokens_details": {"reasoning_tokens": used["reasoning_tokens"]},
        },
        "perdure": own | {"citations": addressing.citations_of(run)},
    }


def _finish(run: Run) -> str:
    return "length" if run.result.reply and run.result.reply["partial"] else "stop"


@routes.post(
    "/chat/completions",
    response_model=dict[str, Any],
    responses={502: {"model": dict[str, Any], "description": "The turn failed. Do not send it again."}},
)
async def complete_chat(
    request: Request, body: Completion, call: Chatter, idempotency_key: IdempotencyKey = None
) -> Response:
    """`model` names a role or a flow. Messages that continue an earlier answer resume its conversation."""
    accepted = await _accept(request, call, body, idempotency_key)
    head = {"id": f"chatcmpl-{accepted.run.id}", "created": int(accepted.run.created_at), "model": body.model}
    if body.stream:
        return sse.respond_with(_chunks(call, accepted, body, head))
    await streams.at_rest(call, accepted)
    run = await addressing.run_of(call, accepted)
    if error := addressing.error_of(call, run):
        # A client's retry would be a new turn, with its effects over again.
        return Response(encode(_error(error)), 502, {"x-should-retry": "false"}, "application/json")
    words = [*await addressing.missed_before(call, run), addressing.reply_text(run)]
    message = {"role": "assistant", "content": "\n\n".join(words)}
    return send(
        head
        | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": _finish(run)}]}
        | _facts(run)
    )


async def _chunks(call: Call, accepted: Accepted, body: Completion, head: Json) -> AsyncIterator[bytes]:
    def frame(delta: Json | None, finish: str | None = None, **more: object) -> bytes:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return b"data: %s\n\n" % encode(head | {"object": "chat.completion.chunk", "choices": choices, **more})

    yield frame({"role": "assistant", "content": ""})
    for missed in await addressing.missed_before(call, accepted.run):
        yield frame({"content": f"{missed}\n\n"})
    shown = ""
    gap = ""
    async with aclosing(addressing.follow(call, accepted)) as events:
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
    run = await addressing.run_of(call, accepted)
    if error := addressing.error_of(call, run):
        yield b"data: %s\n\n" % encode(_error(error))
        return
    words = addressing.reply_text(run)
    if words != shown:
        yield frame({"content": ("\n\n" if shown else gap) + words})
    facts = _facts(run)
    yield frame({}, _finish(run), perdure=facts["perdure"])
    if (body.stream_options or {}).get("include_usage"):
        yield frame(None, usage=facts["usage"])
    yield b"data: [DONE]\n\n"
