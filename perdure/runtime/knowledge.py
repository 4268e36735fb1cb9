"""The app's knowledge: which index holds it, and keeping its `knowledge/` folder indexed."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any

from perdure import plugins
from perdure.formats.folders import in_batches, visible_files
from perdure.rag import succession
from perdure.rag.answers import Answers
from perdure.rag.audit import Audit
from perdure.rag.caches import Cache
from perdure.rag.index import Index
from perdure.rag.inference import Networks
from perdure.rag.library import Library
from perdure.rag.search import Found, Query, Searcher
from perdure.runtime.settings import Settings
from perdure.spec.app import App
from perdure.spec.errors import Unavailable
from perdure.spec.values import Json
from perdure.store import documents, embeddings
from perdure.store.database import Database
from perdure.store.jobs import Upload
from perdure.store.releases import DEFAULT_TENANT
from perdure.telemetry import tracing

log = logging.getLogger(__name__)

FOLDER = "folder"


class Knowledge:
    def __init__(self, settings: Settings, db: Database, networks: Networks) -> None:
        self._settings = settings
        self._db = db
        self._networks = networks
        self.library = Library(db, networks, self._index)
        self.searcher = Searcher(self.library)
        self.answers = Answers()

    def _index(self, model: str) -> Index:
        """Named for the store and the model, so that deployments can share a server and vectors never mix."""
        settings, name = self._settings, f"Perdure_{self._db.id}_{model}"
        if settings.index:
            made: Index = plugins.require("indexes", settings.index)(name)
            return made
        if settings.weaviate_url:
            from perdure.rag.weaviate import WeaviateIndex

            key = settings.weaviate_api_key.get_secret_value() if settings.weaviate_api_key else None
            return WeaviateIndex(name, settings.weaviate_url, settings.weaviate_grpc_url, key)
        os.environ.setdefault("LANCEDB_LOG", "error")  # It warns, by the thousand, of its own routine work.
        from perdure.rag.lance import LanceIndex

        return LanceIndex(settings.data_dir / "index" / name)

    async def search(self, app: App, query: Query) -> Found:
        with tracing.operation("retrieval", "knowledge", {"data_source.id": "knowledge"}) as span:
            if query.service:
                from perdure.remote import knowledge

                found = Found(await knowledge.search(query.service, app.services[query.service], query))
            else:
                found = await self.searcher.search(query, self._networks.reranker_of(app))
            span.set_attributes({"perdure.results": len(found.results), "perdure.cached": found.cached})
            span.set_attributes({f"perdure.{name}": value for name, value in found.debug.items()})
            tracing.add_content(span, lambda: {"retrieval.query.text": query.text})
        return found

    @property
    def caches(self) -> list[Cache[Any]]:
        return [self.searcher.vectors, self.searcher.results, self.answers.cache]

    async def prepare(self, app: App, folder: Path) -> None:
        """Brings the index up to date with the store and the folder, and loads the models that searches will need."""
        model, reranker = self._networks.embedding_of(app), self._networks.reranker_of(app)
        files = await asyncio.to_thread(visible_files, folder)
        if not files and not await self._db.read(documents.revisions):
            await succession.want(self.library, model)
            return

        async def embedded() -> None:
            await self._networks.get("embed", model)  # A model that does not load must not become the next.
            await succession.want(self.library, model)
            await self._networks.get("embed", await self.library.active())
            await self._fill()
            await self._sync(folder, files)

        await asyncio.gather(embedded(), *([self._networks.get("rerank", reranker)] if reranker else []))

    async def _fill(self) -> None:
        model = await self.library.active()
        for tenant in await self._db.read(documents.revisions):
            if not await (audit := Audit(self.library, model, tenant)).is_whole():
                log.info("Filling the index from the store")
                await audit.check_all()

    async def _sync(self, folder: Path, files: list[Path]) -> None:
        """A file that cannot be read keeps the text that it had, since it may only be half saved."""
        paths = {file: f"/kb/{file.relative_to(folder).as_posix()}" for file in files}
        batches, done = in_batches(files, lambda file, cause: log.warning("%s was not indexed: %s", file, cause)), 0
        while batch := await asyncio.to_thread(next, batches, None):
            log.info("Indexing knowledge/: %d of %d files", done, len(files), extra={"transient": True})
            uploads = [Upload(paths[f], None, data, f.name, DEFAULT_TENANT, origin=FOLDER) for f, data in batch.items()]
            for file, outcome in zip(batch, await self.library.add(uploads), strict=True):
                if outcome["status"] == "failed":
                    log.warning("%s was not indexed: %s", file, outcome["error"]["message"])
                elif pages := outcome.get("unreadable_pages"):
                    log.warning("%s: no text could be made out on the pages %s.", file, pages)
            done += len(batch)
        kept = {documents.document_id(DEFAULT_TENANT, None, path) for path in paths.values()}
        if gone := await self._db.read_bulk(documents.of_origin, DEFAULT_TENANT, FOLDER) - kept:
            await self.library.remove(DEFAULT_TENANT, gone)

    async def health(self, app: App, tenant: str) -> Json:
        lineup, reranker = await self._db.read(embeddings.lineup), self._networks.reranker_of(app)
        listed, stored = await self._db.read_bulk(documents.counts, tenant, lineup.active.key)
        indexed = error = None
        try:
            index = await self.library.index(lineup.active)
            await index.ping()
            indexed = await index.count(tenant)
        except Unavailable as outage:
            error = outage.message
        kind = self._settings.index or ("weaviate" if self._settings.weaviate_url else "embedded")
        left = await self._db.read_bulk(documents.count_lacking, tenant, lineup.next.key) if lineup.next else 0
        return {
            "status": "unavailable" if indexed is None else "repairing" if indexed < stored else "ok",
            "index": {"kind": kind, "error": error, "documents": listed, "chunks": stored, "indexed_chunks": indexed},
            "models": {
                "embedding": lineup.active.name,
                "rerank": reranker and reranker.name,
                "next_embedding": lineup.next and lineup.next.name,
                "documents_to_embed": left,
            },
            "caches": {cache.name: cache.figures(tenant) for cache in self.caches},
        }

    async def close(self) -> None:
        await self.library.close()
