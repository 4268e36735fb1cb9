"""Searching the knowledge base, and classifying texts."""

from typing import Annotated

from perdure.api.auth.permissions import may
from perdure.api.parameters import PathId
from perdure.api.routing import router
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.knowledge import search as searching
from perdure.service.knowledge.search import Search, Texts
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.knowledge import Classification, RagHealth, SearchResults

routes = router("knowledge")


Searcher = Annotated[Call, may(Action.SEARCH)]


@routes.post("/rag/search")
async def search(call: Searcher, body: Search) -> SearchResults:
    return await searching.search(call, body)


@routes.get("/rag/health")
async def knowledge_health(call: Annotated[Call, may(Action.CHECK_KNOWLEDGE)]) -> RagHealth:
    """The tenant's index and models, and its hit rates in the caches of the process that answers."""
    return await searching.knowledge_health(call)


@routes.post("/intents/{name}/classify")
async def classify(call: Searcher, name: PathId, body: Texts) -> Page[Classification]:
    """Each text's intent, which is null if it is out of scope."""
    return await searching.classify(call, name, body)
