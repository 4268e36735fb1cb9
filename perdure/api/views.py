"""The shapes of replies that several routes share. They describe the API, and the tests hold replies to them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from perdure.spec.data.replies import EffectReport, Reply, Status, Usage


class View(BaseModel):
    model_config = ConfigDict(extra="forbid")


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
    effects: list[EffectReport] = Field(description="If it failed or was cancelled: what became of each change.")
    usage: Usage
    metadata: dict[str, Any]
