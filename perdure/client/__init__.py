"""Typed clients of the HTTP API, with and without asyncio. They import none of the server."""

from perdure.client.asynchronous import AsyncClient, Event
from perdure.client.blocking import Client
from perdure.client.connection import ApiError, Dropped
from perdure.spec.data.replies import Turn
from perdure.spec.data.replies.runs import RunDetail

__all__ = ["ApiError", "AsyncClient", "Client", "Dropped", "Event", "RunDetail", "Turn"]
