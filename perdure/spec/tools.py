"""What an app knows of a tool. Its code stays with the worker."""

import operator
from typing import Any, Literal

from pydantic import BaseModel, Field

from perdure.spec.data.steps import WorkerKind
from perdure.spec.scalars import Duration, Level, Name, Retries, Spec
from perdure.spec.values import Json

Effect = Literal["read", "idempotent", "once"]


class Terms(Spec):
    """How a review is decided, and what happens if no one decides it."""

    approvals: int = Field(1, ge=1, le=10)
    remind: Duration | None = None
    due: Duration | None = None
    # At the deadline it moves to this queue. There it has as long again if `default` is set, and else no deadline.
    escalate_to: Name | None = None
    default: Literal["approve", "reject"] | None = None


def as_terms(value: object) -> object:
    """A queue's name alone stands for the default terms."""
    return {"queue": value} if isinstance(value, str) else value


class Approval(Terms):
    """Calls need people of `queue` to agree: all calls, or those whose arguments meet `when`."""

    queue: Name
    when: str | None = None

    def __init__(self, queue: str, when: str | None = None, **terms: Any) -> None:
        BaseModel.__init__(self, queue=queue, when=when, **terms)


def _bare(schema: Any) -> Any:
    """Without the words that only explain it."""
    if not isinstance(schema, dict):
        return [_bare(item) for item in schema] if isinstance(schema, list) else schema
    return {k: _bare(v) for k, v in schema.items() if k not in ("description", "title") or not isinstance(v, str)}


def _fields_kept(old: Json, new: Json) -> bool:
    if old == new or "properties" not in old:
        return old == new or bool(_bare(old) == _bare(new))
    return all(
        _bare(new.get(part, {}).get(name)) == _bare(schema)
        for part in ("properties", "$defs")
        for name, schema in old.get(part, {}).items()
    )


def still_takes(old: Json, new: Json) -> bool:
    """The new schema may have gained optional fields, and has lost and changed none."""
    return _fields_kept(old, new) and set(new.get("required", ())) <= set(old.get("required", ()))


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
    undoable: bool = False
    # The end user may read its arguments and results. Left out when false, so that versions keep their ids.
    show_user: bool = Field(False, exclude_if=operator.not_)
    # For a tool of Perdure's own: which kind it is, and the part of the app that it serves.
    builtin: str | None = None
    target: str = ""

    @property
    def is_effectful(self) -> bool:
        """Whether it changes something outside the store, and so must be seen to its end."""
        return self.effect != "read" and not self.builtin

    @property
    def worker(self) -> WorkerKind | None:
        """The kind of worker that a call needs, if that is not one for tools."""
        return "retrieval" if self.builtin == "search" else None

    def serves_for(self, pinned: "ToolSpec") -> bool:
        """Whether a run that began with `pinned` can use this tool: it may have gained, but not lost or changed."""
        gives = _fields_kept(pinned.returns, self.returns)
        return self.effect == pinned.effect and still_takes(pinned.parameters, self.parameters) and gives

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
    builtin="search",
)
