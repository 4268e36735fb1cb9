"""The shapes of replies that several routes share. They describe the API, and the tests hold replies to them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


class View(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Citation(View):
    number: int
    chunk_id: str
    source: str | None
    title: str | None
    heading: str | None
    page: int | None
    content: str
    cited: bool


class Reply(View):
    content: str
    citations: list[Citation]
    partial: bool


class Usage(View):
    input_tokens: int
    output_tokens: int
    estimated: bool


class Error(BaseModel):
    model_config = ConfigDict(extra="allow")

    code: str
    message: str


class Turn(View):
    id: str
    conversation_id: str | None
    status: Status
    version: str
    reply: Reply | None
    error: Error | None
    usage: Usage
    metadata: dict[str, Any]
