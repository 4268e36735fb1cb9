"""What an app knows of a tool. Its code stays with the worker."""

import operator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool

from perdure.spec.data.steps import WorkerKind
from perdure.spec.scalars import Duration, Level, Name, Retries, Spec
from perdure.spec.values import Json
from perdure.spec.wording import Wording

Effect = Literal["read", "idempotent", "once"]
Confirm = StrictBool | Annotated[Wording, Field(min_length=1)]
CONFIRM_SECONDS = 30 * 60


class Terms(Spec):
    """How a review is decided, and what happens if no one decides it."""

    approvals: int = Field(1, ge=1, le=10)
    """How many different people must approve. All keys with no `subject` count as one person."""
    remind: Duration | None = None
    """How often a `review.reminder` event is sent while the review is open. By default none is."""
    due: Duration | None = None
    """How long the reviewers have. With no `escalate_to` or `default`, the review then expires, which counts as a
    rejection. By default there is no deadline.
    """
    escalate_to: Name | None = None
    """The queue that the review moves to at the deadline. There it has as long again if `default` is set, and otherwise
    no deadline.
    """
    default: Literal["approve", "reject"] | None = None
    """The decision that is taken at the last deadline. Values that someone has edited are never approved this way."""
    notice: Wording | None = None
    """What the customer is told when their turn begins to wait for this review: a text, or one for each locale."""


def as_terms(value: object) -> object:
    """A queue's name alone stands for the default terms."""
    return {"queue": value} if isinstance(value, str) else value


class Approval(Terms):
    """Makes a tool's calls wait for a person, as in `@tool(approval=Approval("supervisors", when="amount > 100"))`."""

    queue: Name
    """The name of the queue whose reviewers decide."""
    when: str | None = None
    """A condition on the arguments. Only calls that meet it need approval. By default all do."""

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
    """What is stored of a tool with each version of the app: its schemas, and the options that `tool` was given."""

    name: str
    description: str
    """What the model is told that the tool does."""
    parameters: Json
    """The JSON Schema of its arguments."""
    returns: Json = {}
    """The JSON Schema of its result."""
    effect: Effect = "once"
    min_permission: Level = 0
    approval: Approval | None = None
    confirm: Confirm = False
    confirm_within: Duration = CONFIRM_SECONDS
    timeout: Duration = 30
    retries: Retries = 2
    max_concurrent: int | None = Field(None, ge=1)
    undoable: bool = False
    """Whether it has an `undo` function."""
    show_user: bool = Field(False, exclude_if=operator.not_)
    """Whether the end user may read its arguments and results. A dump leaves it out when it is false, so that versions
    keep their ids.
    """
    builtin: str | None = None
    """For a tool of Perdure's own, which kind it is."""
    target: str = ""
    """For a tool of Perdure's own, the part of the app that it serves."""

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
