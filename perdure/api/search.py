"""Searching the knowledge base, and classifying texts."""

from typing import Annotated

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import Caller, needs
from perdure.api.content import Text
from perdure.api.views import View
from perdure.api.wire import Body, Page, PathId, router, send, services_of
from perdure.rag.search import EVERYTHING
from perdure.spec.errors import Invalid, NotFound, suggest
from perdure.spec.scalars import ExternalId

routes = router("knowledge")

Searcher = Annotated[Caller, needs("search")]


class Search(Body):
    query: Text
    top_k: int = Field(5, ge=1, le=100)
    user: ExternalId | None = Field(None, description="Also search the documents that this user owns.")
    role: str | None = Field(None, description="Search only within this role's knowledge scope.")


class Origin(View):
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


class Texts(Body):
    texts: list[str] = Field(min_length=1, max_length=10_000)


class Classification(View):
    intent: str | None
    confidence: float


@routes.post("/rag/search", response_model=Results)
async def search(request: Request, body: Search, caller: Searcher) -> Response:
    services = services_of(request)
    app = (await services.version_for(caller.tenant, "")).app
    if body.role is not None and body.role not in app.roles:
        raise Invalid([("role", f"there is no role {body.role!r}. {suggest(body.role, app.roles)}")])
    scope = app.roles[body.role].knowledge_scope if body.role else EVERYTHING
    return send(await services.knowledge.search(app, caller.tenant, body.user, scope, body.query, body.top_k))


@routes.post("/intents/{name}/classify", response_model=Page[Classification])
async def classify(request: Request, name: PathId, body: Texts, caller: Searcher) -> Response:
    """Each text's intent, which is null if it is out of scope."""
    services = services_of(request)
    version = await services.version_for(caller.tenant, "")
    if name not in version.examples:
        raise NotFound("set of intents", name)
    return send({"data": await services.classifiers.classify(version, name, body.texts), "next": None})
