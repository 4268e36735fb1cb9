"""What the API answers. Use cases return these, OpenAPI describes them, and the client reads them.

The client starts faster without pydantic, so nothing that it imports from here may import that.
"""

from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


T = TypeVar("T")


class JsonNumber:
    """Has OpenAPI describe a field as a plain number."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return handler(float)


# The server writes a float, and the client reads it as an exact `Decimal`.
Number = Annotated[float | Decimal, JsonNumber]


class Doc:
    """A field's description, for OpenAPI."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": self.text}


class Closed(TypedDict):
    """The base of a reply that has no fields but those which it declares."""


class Open(TypedDict):
    """The base of a reply that may have further fields."""


Closed.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]
Open.__pydantic_config__ = {"extra": "allow"}  # type: ignore[attr-defined]


class Page(TypedDict, Generic[T]):
    data: list[T]
    next: str | None


class Citation(TypedDict):
    number: int
    chunk_id: str
    source: str | None
    title: str | None
    heading: str | None
    page: int | None
    content: str
    cited: bool


class Confirmation(TypedDict):
    id: str
    tool: str
    arguments: dict[str, Any]


class Reply(TypedDict):
    content: str
    citations: list[Citation]
    partial: bool
    confirmation: NotRequired[Annotated[Confirmation, Doc("The call that the next message may agree to.")]]


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    cached_tokens: Annotated[int, Doc("Those of the input tokens that the provider read from its cache.")]
    reasoning_tokens: Annotated[int, Doc("Those of the output tokens that were spent on reasoning.")]
    cost: Annotated[Annotated[Decimal, JsonNumber] | None, Doc("Null where no price is known.")]
    estimated: Annotated[bool, Doc("A server gave no counts, or only some of the calls have a known cost.")]


class EffectReport(TypedDict):
    tool: str
    status: Literal["stands", "undone", "unknown"]


class ErrorInfo(Open):
    """Some codes add fields, such as `errors` for a value that broke its schema."""

    code: str
    message: str


class PlanStep(TypedDict):
    text: str
    status: str


class Turn(Closed):
    id: str
    conversation_id: str | None
    status: Status
    version: str
    reply: Reply | None
    notice: NotRequired[Annotated[str, Doc("While it waits for a person: what the customer is told of that.")]]
    error: ErrorInfo | None
    effects: Annotated[list[EffectReport], Doc("Once it has ended: what became of each change.")]
    usage: Usage
    metadata: dict[str, Any]


class Deleted(Closed):
    deleted: int
