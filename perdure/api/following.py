"""Following a thread's events: as a stream, or until a run comes to rest."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from fastapi import Request
from fastapi.responses import StreamingResponse

from perdure.api.wire import courier_of, parts_of, services_of
from perdure.spec.errors import NotFound
from perdure.spec.values import Json, encode
from perdure.store import journal, runs
from perdure.store.database import StoreDown
from perdure.store.lifecycle import Accepted
from perdure.store.live import Event
from perdure.store.threads import Thread

MAX_WAIT_SECONDS = 300
# What a reader below an event's level is not shown.
_ABOVE = {"arguments", "steps"}
STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_ENDINGS = ("turn.completed", "turn.failed", "turn.cancelled")
_STORED = "The database cannot be reached just now. This is stored, and will go on; do not send it again."
CUT_OFF = {
    "code": "temporal_unavailable",
    "message": "Temporal cannot be reached. This is stored, and goes on when Temporal is back; do not send it again.",
}


async def events(request: Request, thread: Thread, after: int, follow: bool = True) -> AsyncGenerator[Event | str]:
    """Every event after `after`, once and in order. In each lull, it yields what `Courier.observe` found."""
    db = services_of(request).db
    lull, behind, found = 1.0, True, None
    with db.live.subscribed(thread.id) as live:
        while True:
            while behind and (stored := await db.read(journal.events_after, thread.id, after)):
                for event in stored:
                    yield event
                after, lull = stored[-1].seq, 1
            if not follow:
                return
            if found:
                yield found
            try:
                async with asyncio.timeout(lull):
                    event = await live.get()
            except TimeoutError:
                lull, behind, found = min(lull * 1.5, 5), True, await courier_of(request).observe(thread)
                continue
            # Another process's events are announced without their content.
            behind, found = event is None or event.seq > after + 1, None
            if event and event.seq == after + 1:
                after, lull = event.seq, 1
                yield event


async def until_rest(request: Request, accepted: Accepted) -> AsyncGenerator[Event | None]:
    """The run's events, ending with one whose data is the run: ended, waiting, or unable to go on for now."""
    db, run_id = services_of(request).db, accepted.run.id
    if accepted.blocked:
        yield Event(0, run_id, "turn.queued", accepted.run.public())
        return
    misses = 0
    async with aclosing(events(request, accepted.thread, accepted.after)) as stream:
        async for event in stream:
            if isinstance(event, str):
                misses = misses + 1 if event == "unreachable" else 0
                if misses > 1:
                    run = await db.read(runs.get, run_id)
                    yield Event(0, run_id, "turn.delayed", run.public() | {"error": CUT_OFF})
                    return
                yield None
                continue
            if event.run_id == run_id:
                yield event
                if event.type in _ENDINGS:
                    return
            # A resent request reads past events, so a wait counts only if it still holds.
            if event.type == "turn.waiting" and (await db.read(runs.get, event.run_id)).status == "waiting":
                if event.run_id != run_id:
                    yield Event(0, run_id, "turn.queued", accepted.run.public())
                return


async def at_rest(request: Request, accepted: Accepted, patience: float = MAX_WAIT_SECONDS) -> Json:
    """The run once it ends or waits, or as it stands when patience runs out."""
    if accepted.run.ended_at is not None:
        return accepted.run.public()
    last, deadline = None, time.monotonic() + patience
    try:
        async with aclosing(until_rest(request, accepted)) as stream:
            async for event in stream:
                last = event or last
                if time.monotonic() > deadline or (event is None and parts_of(request).is_out_of_time()):
                    return (await services_of(request).db.read(runs.get, accepted.run.id)).public()
    except StoreDown as outage:
        # It was accepted, so an error status would invite a duplicate.
        return accepted.run.public() | {"error": {"code": outage.code, "message": _STORED}}
    assert last is not None
    return last.data


def as_stream(request: Request, source: AsyncGenerator[Event | None]) -> StreamingResponse:
    """If it ends early, the client resumes from its last event, on any replica."""
    level = request.state.caller.level

    async def frames() -> AsyncIterator[bytes]:
        with suppress(StoreDown, NotFound):
            async with aclosing(source):
                async for event in source:
                    if event is None:
                        yield b": still here\n\n"
                        continue
                    number = b"id: %d\n" % event.seq if event.seq else b""
                    hidden = dict.fromkeys(_ABOVE & event.data.keys()) if event.data.get("level", 0) > level else {}
                    data = encode({"type": event.type, "turn_id": event.run_id, **event.data, **hidden})
                    yield b"%sevent: %s\ndata: %s\n\n" % (number, event.type.encode(), data)

    return StreamingResponse(frames(), headers=STREAM_HEADERS, media_type="text/event-stream")
