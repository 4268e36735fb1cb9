"""The app's knowledge: which index holds it, and keeping its `knowledge/` folder indexed."""

import asyncio
import logging
from pathlib import Path

from perdure.rag.index import Index
from perdure.rag.inference import Networks, model_names
from perdure.rag.library import Library, document_id
from perdure.rag.search import Found, Searcher
from perdure.runtime.settings import Settings
from perdure.spec.app import App
from perdure.spec.values import digest
from perdure.store import documents
from perdure.store.database import Database
from perdure.store.jobs import Upload
from perdure.store.releases import DEFAULT_TENANT

log = logging.getLogger(__name__)

MAX_DOCUMENT_BYTES = 25_000_000


class Knowledge:
    """Opens the index on first use, so that an app with no documents never pays for it."""

    def __init__(self, settings: Settings, db: Database, networks: Networks) -> None:
        self._settings = settings
        self._db = db
        self._networks = networks
        self._open: dict[str, tuple[Library, Searcher]] = {}
        self._opening = asyncio.Lock()
        self.model = ""

    async def _parts(self, model: str) -> tuple[Library, Searcher]:
        if model not in self._open:
            async with self._opening:
                if model not in self._open:
                    library = Library(self._db, await asyncio.to_thread(self._index, model), self._networks, model)
                    self._open[model] = library, Searcher(library)
        return self._open[model]

    def _index(self, model: str) -> Index:
        """Named for the store and the model, so that deployments can share a server and vectors never mix."""
        settings, name = self._settings, f"Perdure_{self._db.id}_{digest(model)[:8]}"
        if settings.weaviate_url:
            from perdure.rag.weaviate import WeaviateIndex

            key = settings.weaviate_api_key.get_secret_value() if settings.weaviate_api_key else None
            return WeaviateIndex(name, settings.weaviate_url, settings.weaviate_grpc_url, key)
        from perdure.rag.lance import LanceIndex

        return LanceIndex(settings.data_dir / "index" / name)

    async def library(self) -> Library:
        return (await self._parts(self.model))[0]

    async def search(self, app: App, tenant: str, user: str | None, scope: str | None, query: str, top_k: int) -> Found:
        if scope is None or await self._db.read(documents.revision, tenant) is None:
            return Found()
        searcher = (await self._parts(self.model))[1]
        return await searcher.search(tenant, user, scope, query, top_k, model_names(app)[1])

    async def prepare(self, app: App, folder: Path) -> None:
        """Brings the index up to date with the store and the folder, and loads the models that searches will need."""
        model, reranker = model_names(app)
        files = await asyncio.to_thread(_files_under, folder)
        tenants = await self._db.read_bulk(documents.tenants)
        if files or tenants:
            warming = [
                self._networks.get("embed", model),
                *([self._networks.get("rerank", reranker)] if reranker else []),
            ]
            await asyncio.gather(self._sync(model, files), *warming)
        self.model = model

    async def _sync(self, model: str, files: dict[str, Path]) -> None:
        library = (await self._parts(model))[0]
        if model != self.model:
            await library.reconcile()
        paths, kept = list(files), set()
        for start in range(0, len(paths), 32):
            log.info("Indexing knowledge/: %d of %d files", start, len(paths), extra={"transient": True})
            read = await asyncio.to_thread(lambda batch: [_upload(p, files[p]) for p in batch], paths[start:][:32])
            uploads = [upload for upload in read if upload]
            for upload, outcome in zip(uploads, await library.add(DEFAULT_TENANT, uploads, "folder"), strict=True):
                if outcome["status"] == "failed":
                    log.warning("%s was not indexed: %s", files[upload.path], outcome["error"]["message"])
                else:
                    kept.add(document_id(DEFAULT_TENANT, None, upload.path))
        listed = await self._db.read_bulk(documents.of_tenant, DEFAULT_TENANT)
        await library.remove(DEFAULT_TENANT, {item.id for item in listed if item.origin == "folder"} - kept)

    async def close(self) -> None:
        for library, _ in self._open.values():
            await library.index.close()


def _files_under(folder: Path) -> dict[str, Path]:
    """By knowledge path. Hidden files, and those that editors leave behind, are not knowledge."""
    found = {f"/kb/{path.relative_to(folder).as_posix()}": path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: path for name, path in found.items() if "/." not in name and "~" not in (path.name[0], name[-1])}


def _upload(name: str, path: Path) -> Upload | None:
    try:
        if path.stat().st_size <= MAX_DOCUMENT_BYTES:
            return Upload(name, None, path.read_bytes(), path.name, DEFAULT_TENANT, None)
        log.warning("%s was not indexed: it is over %d MB.", path, MAX_DOCUMENT_BYTES // 1_000_000)
    except OSError as error:
        log.warning("%s was not indexed: %s.", path, error.strerror)
    return None
