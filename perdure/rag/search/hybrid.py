"""Hybrid search: candidates by vector and by keyword, checked against the store, and the best of them reranked."""

import asyncio
import re
import time
from dataclasses import dataclass, field, replace

import numpy as np
from cachetools import LRUCache

from perdure.rag.index import tags
from perdure.rag.index.base import Scope
from perdure.rag.ingest.chunking import with_context
from perdure.rag.ingest.library import Library
from perdure.rag.models.engines import Vectors
from perdure.rag.search import ranking
from perdure.rag.search.caches import Cache
from perdure.rag.search.terms import terms
from perdure.spec.app import App
from perdure.spec.clearance import DocumentClearance
from perdure.spec.values import Json, digest
from perdure.store.knowledge import documents, embeddings
from perdure.store.knowledge.embeddings import Embedding
from perdure.store.transaction import AnyRow, Tx

EVERYTHING = ""
RECALL = 40
MAX_QUERY = 2000
CACHED_VECTORS = 10_000
CACHED_PASSAGES = 30_000
_TIMINGS = ("embedding_time_ms", "search_time_ms", "rerank_time_ms")


@dataclass(frozen=True)
class Query:
    """Of shared documents and the user's own, whose paths match `scope`. A scope of None matches nothing."""

    tenant: str
    user: str | None
    scope: str | None
    text: str
    top_k: int
    filter: Json = field(default_factory=dict)
    min_confidence: float | None = None
    # The remote service to ask instead.
    service: str | None = None
    clearance: DocumentClearance = field(default_factory=DocumentClearance)

    def within(self, app: App, role: str | None, level: int) -> "Query":
        """In a role's scope or, with none, in this one; and never past the caller's level."""
        query = replace(self, clearance=DocumentClearance.at(app, level))
        if role is None:
            return query
        found = app.roles[role]
        if found.knowledge and found.permission_level > level:
            return replace(query, scope=None)  # A remote service's documents cannot be told apart from here.
        return replace(query, scope=found.knowledge_scope, service=found.knowledge)

    def admits(self, path: str) -> bool:
        return bool(re.search(self.scope or "", path)) and self.clearance.allows(path)


@dataclass
class Found:
    results: list[Json] = field(default_factory=list)
    debug: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_TIMINGS, 0))
    cached: bool = False


@dataclass
class Candidates:
    rows: list[AnyRow]
    cosines: Vectors
    fused: Vectors
    # The share of the query's terms that the best keyword hit has.
    coverage: float


def _state(tx: Tx, tenant: str) -> tuple[str, Embedding] | None:
    revision = documents.revision(tx, tenant)
    return (revision, embeddings.rollout(tx).active) if revision else None


def _text(row: AnyRow) -> str:
    return with_context(row.title, row.heading, row.content)


class Searcher:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._scopes: LRUCache[tuple[str, str | None, DocumentClearance], tuple[str, Scope]] = LRUCache(1000)
        self.vectors: Cache[Vectors] = Cache("embeddings", CACHED_VECTORS)
        self.results: Cache[list[Json]] = Cache("results", CACHED_PASSAGES, lambda results: len(results) + 1)

    async def search(self, query: Query, reranker: Embedding | None) -> Found:
        text = query.text[:MAX_QUERY].strip()
        state = await self._library.db.read(_state, query.tenant) if query.scope is not None and text else None
        if state is None:
            return Found()
        # The revision is in the key, so no result outlives a change to the documents.
        key = digest(query, state, reranker)
        if (results := self.results.get(query.tenant, key)) is not None:
            return Found(results, cached=True)
        marks = [time.perf_counter()]
        vector = await self.embedded(query.tenant, query.user, state[1], text)
        marks.append(time.perf_counter())
        candidates = await self.candidates(query, vector, *state)
        marks.append(time.perf_counter())
        results = await self._ranked(query, text, candidates, reranker) if candidates.rows else []
        marks.append(time.perf_counter())
        self.results.put(query.tenant, key, results)
        return Found(results, dict(zip(_TIMINGS, (round(float(gap) * 1000, 2) for gap in np.diff(marks)), strict=True)))

    async def embedded(self, tenant: str, user: str | None, model: Embedding, text: str) -> Vectors:
        key = digest(user, model.key, text)
        if (vector := self.vectors.get(tenant, key)) is None:
            vector = (await (await self._library.search_models.get("embed", model)).embed([text]))[0]
            self.vectors.put(tenant, key, vector)
        return vector

    async def candidates(self, query: Query, vector: Vectors, revision: str, model: Embedding) -> Candidates:
        """The first stage."""
        db = self._library.db
        index = await self._library.index(model)
        words = list(dict.fromkeys(terms(query.text[:MAX_QUERY])))
        recall = max(RECALL, query.top_k)
        for _ in range(5):
            scope = [tags.of_owners(query.user), *await self._places(query, revision), *tags.of_filter(query.filter)]
            near, matched = await asyncio.gather(
                index.nearest(query.tenant, vector, scope, recall), index.matching(query.tenant, words, scope, recall)
            )
            ids = list(dict(matched) | dict(near))
            # The store has the last word on what exists and on who may see it.
            stored = await db.read(documents.passages, query.tenant, query.user, ids)
            # Hits that the store has just lost belong to a document that was replaced between the two reads.
            state = await db.read(_state, query.tenant) if len(stored) < len(ids) else None
            if state is None or state[0] == revision:
                break
            revision = state[0]
        rows = [stored[id] for id in ids if id in stored and query.admits(stored[id].path)]
        keyword = dict(
            zip(dict(matched), ranking.relative([s for _, s in matched], len(matched) == recall), strict=True)
        )
        coverage = len(set(words) & set(terms(_text(rows[0])))) / len(words) if rows and rows[0].id in keyword else 0
        # The stored vectors give exact cosines, also for hits that only a keyword found.
        cosines = np.frombuffer(b"".join(row.vector for row in rows), np.float32).reshape(-1, len(vector)) @ vector
        fused = ranking.fuse(
            model.name, cosines, np.array([keyword.get(row.id, 0) for row in rows], np.float32), coverage
        )
        return Candidates(rows, cosines, fused, coverage)

    async def _ranked(self, query: Query, text: str, found: Candidates, reranker: Embedding | None) -> list[Json]:
        trust = ranking.trust_in(reranker.name if reranker else None)
        scores = found.fused
        confidence = found.cosines.clip(0, 1)
        relevant = found.coverage == 1 or found.cosines.max() >= trust.least_cosine
        if reranker:
            network = await self._library.search_models.get("rerank", reranker)
            chosen = ranking.shortlist(scores, found.cosines)
            judged = await network.relevance(text, [_text(found.rows[at]) for at in chosen])
            # What was not reranked counts as no better than the worst that was.
            logits = np.full_like(scores, judged.min())
            logits[chosen] = judged
            scores = scores + trust.logit_weight * logits
            confidence = ranking.sigmoid(logits)
            relevant = relevant or judged.max() >= trust.least_logit
        if not relevant and query.min_confidence != 0:
            return []
        order = [at for at in np.argsort(-scores, kind="stable") if confidence[at] >= (query.min_confidence or 0)]
        return [_shown(found.rows[at], ranking.sigmoid(scores[at]), confidence[at]) for at in order[: query.top_k]]

    async def _places(self, query: Query, revision: str) -> Scope:
        key = (query.tenant, query.scope, query.clearance)
        if not query.clearance.higher and (plain := tags.of_plain_pattern(query.scope or "")) is not None:
            return plain
        known = self._scopes.get(key)
        if known is None or known[0] != revision:
            paths = await self._library.db.read_bulk(documents.paths, query.tenant)
            known = self._scopes[key] = revision, await asyncio.to_thread(tags.of_paths, query.admits, paths)
        return known[1]


def _shown(row: AnyRow, score: Vectors, confidence: Vectors) -> Json:
    where = {"source": row.path, "title": row.title or None, "heading": row.heading or None, "page": row.page}
    rating = {"score": round(float(score), 5), "confidence": round(float(confidence), 4)}
    return {"chunk_id": row.id, **rating, "content": row.content, "metadata": row.metadata | where}
