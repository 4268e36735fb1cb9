"""Searching another Perdure app's knowledge."""

import asyncio
import re

from perdure.rag.search.hybrid import Query
from perdure.remote import web
from perdure.spec.errors import Invalid, Unavailable
from perdure.spec.remotes import Service
from perdure.spec.schemas import validate
from perdure.spec.tools import PASSAGES_SCHEMA
from perdure.spec.values import Json
from perdure.tools.context import ToolError, Unsure

SECONDS = 10
_PASSAGE = PASSAGES_SCHEMA["items"] | {"required": list(PASSAGES_SCHEMA["items"]["properties"])}
_REPLY = {"type": "object", "properties": {"results": {"type": "array", "items": _PASSAGE}}, "required": ["results"]}


async def search(name: str, service: Service, query: Query) -> list[Json]:
    """Its shared documents only, since its users are not ours. The scope is applied here, to its best hundred."""
    if query.scope is None or not query.text.strip():
        return []
    body = {"query": query.text, "top_k": 100, "filter": query.filter, "min_confidence": query.min_confidence}
    try:
        async with asyncio.timeout(SECONDS):
            found = await web.post(
                name, service, f"{web.filled(service.knowledge).rstrip('/')}/v1/rag/search", body, SECONDS, {}
            )
        validate(_REPLY, found)
    except (ToolError, Unsure) as error:
        raise Unavailable(error.code, error.message) from None
    except (TimeoutError, Invalid):
        raise Unavailable("service_failed", f"Service {name} gave no usable answer within {SECONDS} s.") from None
    return [p for p in found["results"] if re.search(query.scope, str(p["metadata"].get("source")))][: query.top_k]
