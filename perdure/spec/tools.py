"""What an app knows of a tool. Its code stays with the worker."""

from typing import Literal

from pydantic import BaseModel, Field

from perdure.spec.scalars import Duration, Level, Name, Retries, Spec
from perdure.spec.values import Json

Effect = Literal["read", "idempotent", "once"]


class Approval(Spec):
    """Calls need `approvals` people of `queue` to agree: all calls, or those whose arguments meet `when`."""

    queue: Name
    when: str | None = None
    approvals: int = Field(1, ge=1, le=10)

    def __init__(self, queue: str, when: str | None = None, approvals: int = 1) -> None:
        BaseModel.__init__(self, queue=queue, when=when, approvals=approvals)


class ToolSpec(Spec):
    name: str
    description: str
    parameters: Json
    returns: Json = {}
    effect: Effect = "once"
    min_permission: Level = 0
    approval: Approval | None = None
    timeout: Duration = 30
    retries: Retries = 2
    max_concurrent: int | None = Field(None, ge=1)

    def as_function(self) -> Json:
        definition = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": definition}


PASSAGES_SCHEMA: Json = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "chunk_id": {"type": "string"},
            "content": {"type": "string"},
            "score": {"type": "number"},
            "confidence": {"type": "number"},
            "metadata": {"type": "object"},
        },
    },
}

SEARCH_KNOWLEDGE = ToolSpec(
    name="search_knowledge",
    description="Search the knowledge base, and return the passages that best match a question.",
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string", "minLength": 1, "description": "The question, in plain words."}},
        "required": ["query"],
        "additionalProperties": False,
    },
    returns=PASSAGES_SCHEMA,
    effect="read",
)
