"""Services outside the app, and the tools and agents that they serve."""

import operator
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from perdure.spec.scalars import Duration, Level, Name, Retries, Spec
from perdure.spec.tools import Effect, Terms, as_terms
from perdure.spec.values import Json

ServiceKind = Literal["mcp", "a2a", "temporal", "http", "model", "knowledge"]
ServiceName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_-]+\.[a-z0-9_-]+\.[a-z0-9_-]+$", max_length=200)]
Url = Annotated[str, StringConstraints(pattern=r"^(https?://|\$\{)")]
_KINDS: tuple[ServiceKind, ...] = get_args(ServiceKind)


class Service(Spec):
    """`${NAME}` in its text is filled in where it is used."""

    description: str = ""
    # An address, or a command with its arguments.
    mcp: Url | Annotated[list[str], Field(min_length=1)] | None = None
    a2a: Url | None = None
    # A task queue.
    temporal: str | None = None
    http: Url | None = None
    model: Url | None = None
    knowledge: Url | None = None
    api_key: str | None = Field(None, pattern=r"^\$\{\w+\}$")
    headers: dict[str, str] = {}
    env: dict[str, str] = {}
    # For `http`: an address that answers 2xx while it is well.
    health: Url | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"a service needs exactly one of these keys: {', '.join(_KINDS)}")
        return self

    @property
    def kind(self) -> ServiceKind:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)


class ApprovalTerms(Terms):
    queue: Name
    when: str | None = None


class ToolOptions(Spec):
    effect: Effect = "once"
    min_permission: Level = 0
    approval: Annotated[ApprovalTerms | None, BeforeValidator(as_terms, ApprovalTerms | str | None)] = None
    timeout: Duration = 30
    retries: Retries = 2
    max_concurrent: int | None = Field(None, ge=1)
    show_user: bool = Field(False, exclude_if=operator.not_)

    def options(self) -> Json:
        """Only those that were written."""
        return self.model_dump(include=self.model_fields_set & ToolOptions.model_fields.keys())


class McpServer(ToolOptions):
    """Its options hold for each of its tools, unless `tools` gives that one its own."""

    service: str
    tools: dict[str, ToolOptions] = {}


class RemoteTool(ToolOptions):
    service: str
    description: str
    # Its name on the other side, if that differs.
    remote_name: str | None = None
    input: Json = {"type": "object", "properties": {}}
    output: Json = {}


class RemoteAgent(RemoteTool):
    input: Json = {
        "type": "object",
        "properties": {
            "task": {"type": "string", "description": "All that it needs to know, and what you want of it."}
        },
        "required": ["task"],
    }
    timeout: Duration = 120
