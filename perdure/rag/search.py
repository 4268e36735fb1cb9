"""Hybrid search: vector and keyword hits fused, then blended with a reranker's opinion."""

import asyncio
import re
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np

from perdure.rag.chunk import with_context
from perdure.rag.index import Hits, Scope
from perdure.rag.library import Library, folder_id
from perdure.rag.terms import terms
from perdure.spec.values import Json, digest
from perdure.store import documents

EVERYTHING = ""
RECALL = 40
RERANKED = 10
MAX_QUERY = 2000
DENSE_WEIGHT = 0.5
RERANK_WEIGHT = 0.5


@dataclass
class Found:
    results: list[Json] = field(default_factory=list)
    debug: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("embedding_time_ms", "search_time_ms", "rerank_time_ms"), 0)
    )


def _spread(hits: Hits) -> dict[str, float]:
    """Scores rescaled to run from 0 to 1, since the two legs' own scales are unrelated."""
    scores = [score for _, score in hits]
    # With a short list nothing was cut off, so its last hit still says more than no hit at all.
    floor = min(scores, default=0) if len(hits) >= RECALL else min(0, *scores, 0)
    span = max(scores, default=0) - floor
    return {id: (score - floor) / span if span else 1 for id, score in hits}


def fuse(dense: Hits, keyword: Hits) -> dict[str, float]:
    near, matched = _spread(dense), _spread(keyword)
    fused = {id: DENSE_WEIGHT * near.get(id, 0) + (1 - DENSE_WEIGHT) * matched.get(id, 0) for id in near | matched}
    return dict(sorted(fused.items(), key=lambda pair: -pair[1]))


class Searcher:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._scopes: OrderedDict[tuple[str, str], tuple[str, Scope]] = OrderedDict()

    async def search(
        self, tenant: str, user: str | None, pattern: str | None, query: str, top_k: int, reranker: str | None
    ) -> Found:
        """Searches shared documents, and the user's own, whose paths match `pattern`. None matches nothing."""
        library, found, query = self._library, Found(), query[:MAX_QUERY]
        scope = await self._scope(tenant, user, pattern) if pattern is not None and query.strip() else None
        if scope is None or scope.empty:
            return found
        embedder = await library.embedder()
        marks = [time.perf_counter()]
        (vector,) = await embedder.embed([query])
        marks.append(time.perf_counter())
        recall = max(RECALL, top_k)
        dense, keyword = await asyncio.gather(
            library.index.nearest(tenant, vector, scope, recall),
            library.index.matching(tenant, list(dict.fromkeys(terms(query))), scope, recall),
        )
        fused = fuse(dense, keyword)
        # The store has the last word on what exists and on who may see it.
        rows = await library.db.read(documents.passages, tenant, user, list(fused))
        ranked = [rows[id] for id in fused if id in rows and re.search(pattern or "", rows[id].path)]
        ranked = ranked[: max(RERANKED, top_k)]
        marks.append(time.perf_counter())
        scores = np.array([fused[row.id] for row in ranked])
        similarity = dict(dense)
        confidence = np.clip([similarity.get(row.id, 0) for row in ranked], 0, 1)
        if reranker and ranked:
            network = await library.networks.get("rerank", reranker)
            logits = await network.relevance(query, [with_context(r.title, r.heading, r.content) for r in ranked])
            confidence = 1 / (1 + np.exp(-logits))
            scores = (1 - RERANK_WEIGHT) * scores + RERANK_WEIGHT / (1 + np.exp(-logits / 4))
        marks.append(time.perf_counter())
        for position in np.argsort(-scores, kind="stable")[:top_k]:
            row = ranked[position]
            where = {"source": row.path, "title": row.title or None, "heading": row.heading or None, "page": None}
            rating = {"score": round(float(scores[position]), 4), "confidence": round(float(confidence[position]), 4)}
            found.results.append({"chunk_id": row.id, **rating, "content": row.content, "metadata": where})
        found.debug = dict(zip(found.debug, (round(float(gap) * 1000, 2) for gap in np.diff(marks)), strict=True))
        return found

    async def _scope(self, tenant: str, user: str | None, pattern: str) -> Scope | None:
        """No index filters by regular expression, so the pattern becomes whole folders, and single documents."""
        db = self._library.db
        revision = await db.read(documents.revision, tenant)
        if revision is None:
            return None
        key = (tenant, pattern)
        if key not in self._scopes or self._scopes[key][0] != revision:
            listed = await db.read_bulk(documents.of_tenant, tenant) if pattern else []
            inside = [document for document in listed if re.search(pattern, document.path)]
            mixed = {folder_id(document.path) for document in set(listed).difference(inside)}
            folders = {folder_id(document.path) for document in inside} - mixed
            singles = [document.id for document in inside if folder_id(document.path) in mixed]
            self._scopes[key] = revision, Scope((), not mixed, sorted(folders), singles)
            if len(self._scopes) > 10_000:
                self._scopes.popitem(last=False)
        places = self._scopes[key][1]
        return Scope(sorted({digest(None), digest(user)}), places.everywhere, places.folders, places.documents)
