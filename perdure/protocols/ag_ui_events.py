"""AG-UI: a turn as the events that its front ends draw. A thread is a conversation."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import Request, Response
from pydantic import TypeAdapter

from perdure.api import following
from perdure.api.conversations import find_conversation
from perdure.api.wire import services_of
from perdure.engine.runs.lifecycle import Accepted
from perdure.protocols import work
from perdure.spec.data import events
from perdure.spec.data.events import Event
from perdure.spec.errors import Invalid, NotFound
from perdure.spec.schemas import parse
from perdure.spec.values import Json, digest, dumps
from perdure.store.work import history, runs

_INPUT = TypeAdapter(core.RunAgentInput)


async def _blocks(request: Request, user: str | None, content: Any) -> list[Json]:
    blocks = []
    parts: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        match part:
            case {"type": "text", "text": text}:
                blocks.append({"type": "text", "text": text})
            case {"source": {"type": "data", "value": data, "mimeType": media_type}}:
                name = str((part.get("metadata") or {}).get("filename", part["type"]))
                blocks.append(await work.file_block(request, user, name, media_type, data))
            case _:
                raise work.no_fetching()
    return blocks


async def _accept(request: Request, given: Any) -> Accepted:
    db = services_of(request).db
    user = work.user_of(request)
    if given.resume:
        # It only follows the turn again. A review is decided by a reviewer, never by the one who asked.
        thread = await find_conversation(request, work.caller_of(request), given.thread_id)
        run = await db.read(runs.find, given.resume[0].interrupt_id) if given.resume[0].interrupt_id.isalnum() else None
        if run is None or run.thread_id != thread.id or user not in (None, run.owner):
            raise NotFound("interrupt", given.resume[0].interrupt_id)
        return Accepted(thread, run, await db.read(history.last_event, thread.id), run.progress.status != "running")
    talk = [message.model_dump(by_alias=True) for message in given.messages if message.role in ("user", "assistant")]
    if not talk or talk[-1]["role"] != "user":
        raise Invalid([("messages", "must end with a message from the user")])
    earlier = [
        (m["role"], m["content"]) for m in talk[:-1] if isinstance(m.get("content"), str) and m["content"].strip()
    ]
    blocks = await _blocks(request, user, talk[-1]["content"])
    key = digest(given.thread_id, given.run_id)
    return await work.begin(
        request, work.Ask(request.query_params.get("target"), blocks, user, given.thread_id, key, history=earlier)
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


async def _events(request: Request, given: Any, accepted: Accepted) -> AsyncIterator[Any]:
    ids = {"thread_id": given.thread_id, "run_id": given.run_id}
    translator = _Translator(f"{accepted.run.id}-{digest(given.run_id)[:6]}")
    yield core.RunStartedEvent(**ids)
    async with aclosing(work.follow(request, accepted)) as stream:
        async for event in stream:
            for translated in translator.of(event) if event else [None]:
                yield translated
    run = await work.run_of(request, accepted)
    words = work.words_of(run) if run.progress.status == "completed" else ""
    rest = translator.text(words) if words and not translator.shown else ()
    for translated in (*rest, *translator.close_text()):
        yield translated
    if words and (translator.withdrew or translator.shown != words):
        yield core.MessagesSnapshotEvent(messages=[*given.messages, core.AssistantMessage(id=run.id, content=words)])
    if trouble := work.trouble_of(request, run):
        yield core.RunErrorEvent(message=trouble["message"], code=trouble["code"])
    elif not run.has_ended:
        interrupt = core.Interrupt(id=run.id, reason="waiting", message=work.words_of(run))
        yield core.RunFinishedEvent(**ids, outcome=core.RunFinishedInterruptOutcome(interrupts=[interrupt]))
    else:
        yield core.RunFinishedEvent(
            **ids, result=json.loads(dumps(run.result.reply if run.conversation else run.result.output))
        )


async def serve(request: Request) -> Response:
    given = parse(_INPUT, await request.json())
    encoder = EventEncoder()
    translated = _events(request, given, await _accept(request, given))
    frames = (encoder.encode(event) if event else ": still here\n\n" async for event in translated)
    return following.respond_with(frames)
