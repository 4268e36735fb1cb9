"""Searching the knowledge base, and classifying texts."""

from typing import Annotated, Literal

from fastapi import Request, Response
from pydantic import ConfigDict, Field

from perdure.api.auth import may
from perdure.api.content import Text
from perdure.api.indexing import Fields
from perdure.api.views import View
from perdure.api.wire import Body, Page, PathId, router, send, services_of
from perdure.rag.search.hybrid import EVERYTHING, Found, Query
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Invalid, NotFound, suggest
from perdure.spec.scalars import ExternalId

routes = router("knowledge")

Searcher = Annotated[Caller, may(Action.SEARCH)]


class Search(Body):
    query: Text
    top_k: int = Field(5, ge=1, le=100)
    user: ExternalId | None = Field(None, description="Also search the documents that this user owns.")
    role: str | None = Field(None, description="Search only within this role's knowledge scope.")
    filter: Fields = Field({}, description="Each field of the metadata must have this value, or one of these values.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Keep passages from this confidence. 0 keeps them even if none is relevant."
    )


class Origin(View):
    """With the document's own metadata beside these."""

    model_config = ConfigDict(extra="allow")

    source: str
    title: str | None
    heading: str | None
    page: int | None


class Passage(View):
    chunk_id: str
    score: float
    confidence: float
    content: str
    metadata: Origin


class Timings(View):
    embedding_time_ms: float
    search_time_ms: float
    rerank_time_ms: float


class Results(View):
    results: list[Passage]
    debug: Timings
    cached: bool


class IndexHealth(View):
    kind: str = Field(description="embedded, weaviate, or the name of a plugin's.")
    error: str | None
    documents: int
    chunks: int
    indexed_chunks: int | None


class ModelsHealth(View):
    embedding: str
    rerank: str | None
    next_embedding: str | None
    documents_to_embed: int


class CacheHealth(View):
    hits: int
    misses: int
    hit_rate: float | None


class RagHealth(View):
    status: Literal["ok", "repairing", "unavailable"]
    index: IndexHealth
    models: ModelsHealth
    caches: dict[str, CacheHealth]


class Texts(Body):
    texts: list[str] = Field(min_length=1, max_length=10_000)


class Classification(View):
    intent: str | None
    confidence: float


async def search_for(request: Request, body: Search) -> Found:
    services = services_of(request)
    caller = request.state.caller
    app = (await services.releases.version_for(caller.tenant, "")).app
    if body.role is not None and body.role not in app.roles:
        raise Invalid([("role", f"there is no role {body.role!r}. {suggest(body.role, app.roles)}")])
    query = Query(caller.tenant, body.user, EVERYTHING, body.query, body.top_k, body.filter, body.min_confidence)
    return await services.knowledge.search(app, query.within(app, body.role, caller.level))


@routes.post("/rag/search", response_model=Results)
async def search(request: Request, body: Search, caller: Searcher) -> Response:
    return send(await search_for(request, body))


@routes.get("/rag/health", response_model=RagHealth)
async def knowledge_health(request: Request, caller: Annotated[Caller, may(Action.CHECK_KNOWLEDGE)]) -> Response:
    """The tenant's index and models, and its hit rates in the caches of the process that answers."""
    services = services_of(request)
    return send(await services.knowledge.health(services.current.app, caller.tenant))


@routes.post("/intents/{name}/classify", response_model=Page[Classification])
async def classify(request: Request, name: PathId, body: Texts, caller: Searcher) -> Response:
    """Each text's intent, which is null if it is out of scope."""
    services = services_of(request)
    version = await services.releases.version_for(caller.tenant, "")
    if name not in version.examples:
        raise NotFound("set of intents", name)
    return send({"data": await services.classifiers.classify(version, name, body.texts), "next": None})
