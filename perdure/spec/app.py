"""The contents of app.yaml."""

from typing import Annotated, Literal

from pydantic import Field

from perdure.spec.abilities import Messaging, Planned, Sandboxed, TypePattern
from perdure.spec.flows import Flow
from perdure.spec.limits import Limits
from perdure.spec.memory import Entity, MemorySchema, VersionedName, Window
from perdure.spec.nodes import SchemaRef
from perdure.spec.remotes import McpServer, RemoteAgent, RemoteTool, Service, ServiceName
from perdure.spec.scalars import Duration, Level, Name, Retries, Spec
from perdure.spec.values import Json
from perdure.spec.wording import Wording

OUT_OF_SCOPE = "out_of_scope"
# What every instruction template sees, beside the values that its node passes in.
ROLE_NAMES = ("input", "caller", "metadata", "entities", "memory")


class Model(Spec):
    """`${NAME}` in the text fields is filled in by the worker, so that no secret is stored with a version."""

    model: str = "${OPENAI_MODEL}"
    # A plugin that answers in place of a server.
    provider: str | None = None
    service: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    temperature: float | None = Field(None, ge=0, le=2)
    context_window: int = Field(32_000, ge=256)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    extra_body: Json = {}
    accepts: list[Literal["text", "image", "audio"]] | None = None
    stream_usage: bool = True
    timeout: Duration = 120
    retries: Retries = 2
    fallback: str | None = None
    max_concurrent: int | None = Field(None, ge=1)


class Intents(Spec):
    examples: str | dict[str, list[str]] | list[dict[str, str]]
    threshold: float | None = Field(None, ge=0, le=1)


class Role(Spec):
    description: str = ""
    instructions: str = ""
    instructions_file: str | None = None
    permission_level: Level = 0
    # Fields of its steps' outputs, each with the lower level that may read it all the same.
    grants: dict[str, Level] = {}
    knowledge_scope: str | None = None
    # A service that is searched in place of the app's own knowledge.
    knowledge: str | None = None
    # Whether any caller may address it, and not only admin keys.
    public: bool = False
    tools: list[str] = []
    delegates: list[str] = []
    handoffs: list[str] = []
    subscribes: list[TypePattern] = []
    publishes: list[TypePattern] = []
    middleware: list[str] = []
    workspace: bool = False
    sandbox: Sandboxed = None
    plan: Planned = None
    skills: bool | list[str] = False
    proposes_skills: bool = False
    memory: list[str] = []
    # Whose later work its corrected decisions are recalled into.
    cases: Literal["user", "tenant", False] = "user"
    window: Window = Field(default_factory=Window)
    model: str = "default"
    input: SchemaRef | None = None
    output: SchemaRef | None = None
    max_tool_calls: int = Field(6, ge=0, le=500)
    # True, or the least cosine at which two questions count as one.
    semantic_cache: bool | Annotated[float, Field(ge=0.5, le=1)] = False
    max_repairs: int = Field(2, ge=0, le=10)
    fallback_reply: Annotated[Wording, Field(min_length=1)] = {
        "en": "I could not finish that within the steps I am allowed. Please ask again, one thing at a time.",
        "zh": "抱歉，我没能在允许的步骤内完成。请再问一次，每次只提一件事。",
    }


class Rag(Spec):
    """Names of sentence-transformers models, or folders that hold them."""

    embedding_model: str | None = None
    # With this, an OpenAI-compatible server does the embedding.
    embedding_base_url: str | None = None
    embedding_api_key: str | None = Field(None, pattern=r"^\$\{\w+\}$")
    rerank_model: str | Literal[False] | None = None


class App(Spec):
    name: str = Field(min_length=1, max_length=100)
    description: str = ""
    chat: str | None = None
    language: str = "multilingual"
    rag: Rag = Field(default_factory=Rag)
    limits: Limits = Field(default_factory=Limits)
    messages: Messaging = Field(default_factory=Messaging)
    services: dict[ServiceName, Service] = {}
    mcp: dict[Name, McpServer] = {}
    tools: dict[str, RemoteTool] = {}
    agents: dict[Name, RemoteAgent] = {}
    models: dict[Name, Model] = {}
    intents: dict[Name, Intents] = {}
    entities: dict[Name, Entity] = {}
    memory: dict[VersionedName, MemorySchema] = {}
    roles: dict[Name, Role] = {}
    flows: dict[Name, Flow] = {}

    @property
    def is_english(self) -> bool:
        return self.language.lower().partition("-")[0] == "en"

    @property
    def chat_target(self) -> str | None:
        """The flow or role that answers messages."""
        return self.chat or (next(iter(self.roles)) if len(self.roles) == 1 else None)

    @property
    def has_workspaces(self) -> bool:
        return any(role.workspace or role.sandbox for role in self.roles.values())

    def model(self, name: str) -> Model:
        return self.models[name] if name in self.models else Model()
