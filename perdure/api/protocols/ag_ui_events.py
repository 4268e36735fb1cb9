"""AG-UI: a turn as the events that its front ends draw. A thread is a conversation."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import Request, Response
from pydantic import TypeAdapter

from perdure.api import sse
from perdure.api.protocols.requests import user_of
from perdure.engine.runs.lifecycle import Accepted
from perdure.service.calls import Call
from perdure.service.work import addressing, tasks
from perdure.spec.data import events
from perdure.spec.data.events import Event
from perdure.spec.errors import Invalid
from perdure.spec.schemas import parse
from perdure.spec.values import Json, digest, dumps

_INPUT = TypeAdapter(core.RunAgentInput)


async def _blocks(call: Call, user: str | None, content: Any) -> list[Json]:
    blocks = []
    parts: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        match part:
            case {"type": "text", "text": text}:
                blocks.append({"type": "text", "text": text})
            case {"source": {"type": "data", "value": data, "mimeType": media_type}}:
                name = str((part.get("metadata") or {}).get("filename", part["type"]))
                blocks.append(await addressing.file_block(call, user, name, media_type, data))
            case _:
                raise addressing.no_fetching()
    return blocks


async def _accept(request: Request, call: Call, given: Any) -> Accepted:
    user = user_of(request, call)
    if given.resume:
        return await tasks.resume_interrupt(call, given.thread_id, given.resume[0].interrupt_id, user)
    talk = [message.model_dump(by_alias=True) for message in given.messages if message.role in ("user", "assistant")]
    if not talk or talk[-1]["role"] != "user":
        raise Invalid([("messages", "must end with a message from the user")])
    earlier = [
        (m["role"], m["content"]) for m in talk[:-1] if isinstance(m.get("content"), str) and m["content"].strip()
    ]
    blocks = await _blocks(call, user, talk[-1]["content"])
    key = digest(given.thread_id, given.run_id)
    return await addressing.begin(
        call,
        addressing.Submission(request.query_params.get("target"), blocks, user, given.thread_id, key, history=earlier),
    )


class _Translator:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._message: str | None = None
        self._count = 0
        self.shown = ""
        # Whether text was shown that is no part of the reply.
        self.withdrew = False

    def close_text(self) -> Iterator[Any]:
        if self._message:
            yield core.TextMessageEndEvent(message_id=self._message)
        self._message = None

    def text(self, delta: str) -> Iterator[Any]:
        if self._message is None:
            self._message = f"{self._run_id}-{self._count}"
            self._count = self._count + 1
            yield core.TextMessageStartEvent(message_id=self._message, role="assistant")
        self.shown += delta
        yield core.TextMessageContentEvent(message_id=self._message, delta=delta)

    def of(self, event: Event) -> Iterator[Any]:
        match event.body:
            case events.Delta(text=text):
                yield from self.text(text)
            case events.Reset():
                self.shown = ""
                self.withdrew = True
                yield from self.close_text()
            case events.ToolCalled() as call:
                yield from self.close_text()
                yield core.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.name)
                yield core.ToolCallArgsEvent(tool_call_id=call.id, delta=dumps(call.arguments or {}))
                yield core.ToolCallEndEvent(tool_call_id=call.id)
            case events.ToolFinished(id=id, status=status):
                told = {"message_id": f"{self._run_id}-result-{event.seq}", "content": dumps({"status": status})}
                yield core.ToolCallResultEvent(tool_call_id=id, role="tool", **told)
            case events.NodeEnded(node=node):
                yield core.StepStartedEvent(step_name=node)
                yield core.StepFinishedEvent(step_name=node)
            case events.PlanUpdated(steps=steps) if steps is not None:
                yield core.CustomEvent(name="plan", value=steps)


async def _events(call: Call, given: Any, accepted: Accepted) -> AsyncIterator[Any]:
    ids = {"thread_id": given.thread_id, "run_id": given.run_id}
    translator = _Translator(f"{accepted.run.id}-{digest(given.run_id)[:6]}")
    yield core.RunStartedEvent(**ids)
    async with aclosing(addressing.follow(call, accepted)) as stream:
        async for event in stream:
            for translated in translator.of(event) if event else [None]:
                yield translated
    run = await addressing.run_of(call, accepted)
    words = addressing.reply_text(run) if run.progress.status == "completed" else ""
    rest = translator.text(words) if words and not translator.shown else ()
    for translated in (*rest, *translator.close_text()):
        yield translated
    if words and (translator.withdrew or translator.shown != words):
        yield core.MessagesSnapshotEvent(messages=[*given.messages, core.AssistantMessage(id=run.id, content=words)])
    if error := addressing.error_of(call, run):
        yield core.RunErrorEvent(message=error["message"], code=error["code"])
    elif not run.has_ended:
        interrupt = core.Interrupt(id=run.id, reason="waiting", message=addressing.reply_text(run))
        yield core.RunFinishedEvent(**ids, outcome=core.RunFinishedInterruptOutcome(interrupts=[interrupt]))
    else:
        yield core.RunFinishedEvent(
            **ids, result=json.loads(dumps(run.result.reply if run.conversation else run.result.output))
        )


async def serve(request: Request, call: Call) -> Response:
    given = parse(_INPUT, await request.json())
    encoder = EventEncoder()
    translated = _events(call, given, await _accept(request, call, given))
    frames = (encoder.encode(event) if event else ": still here\n\n" async for event in translated)
    return sse.respond_with(frames)
