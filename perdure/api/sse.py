"""Server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress

from fastapi.responses import StreamingResponse

from perdure.spec.data.events import Event
from perdure.spec.errors import NotFound, Unauthenticated
from perdure.spec.values import encode
from perdure.store.database import StoreDown

STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def as_stream(source: AsyncGenerator[Event | None], must_end: Callable[[], bool] = lambda: False) -> StreamingResponse:
    """If it ends early, the client resumes from its last event, on any replica. `must_end` is asked in each lull."""

    async def frames() -> AsyncIterator[bytes]:
        async with aclosing(source):
            async for event in source:
                if event is None and must_end():
                    return
                if event is None:
                    yield b": still here\n\n"
                    continue
                number = b"id: %d\n" % event.seq if event.seq else b""
                data = encode({"type": event.body.type, "turn_id": event.run_id, **event.body.fields()})
                yield b"%sevent: %s\ndata: %s\n\n" % (number, event.body.type.encode(), data)

    return respond_with(frames())


def respond_with(frames: AsyncIterator[bytes] | AsyncIterator[str]) -> StreamingResponse:
    """The stream just ends once its reader may no longer read it, since its status has been sent."""

    async def while_allowed() -> AsyncIterator[bytes | str]:
        with suppress(StoreDown, NotFound, Unauthenticated):
            async for frame in frames:
                yield frame

    return StreamingResponse(while_allowed(), headers=STREAM_HEADERS, media_type="text/event-stream")
