"""Keeping documents, and keeping the index in step with them."""

import asyncio
import logging
import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from perdure.rag.chunk import split, with_context
from perdure.rag.index import Entry, Index
from perdure.rag.inference import Network, Networks
from perdure.rag.parse import read_document
from perdure.rag.terms import terms
from perdure.spec.errors import Fault
from perdure.spec.values import Json, digest
from perdure.store import documents
from perdure.store.database import Database
from perdure.store.documents import Chunk, Document
from perdure.store.jobs import Upload

log = logging.getLogger(__name__)

BATCH = 500


def document_id(tenant: str, owner: str | None, path: str) -> str:
    return digest(tenant, owner, path)


def folder_id(path: str) -> str:
    return digest(posixpath.dirname(path))


def _entries(pairs: Sequence[tuple[Document, Chunk]]) -> list[Entry]:
    return [
        Entry(
            chunk.id,
            document.id,
            folder_id(document.path),
            digest(document.owner),
            terms(with_context(document.title, chunk.heading, chunk.content)),
            np.frombuffer(chunk.vector, np.float32),
        )
        for document, chunk in pairs
    ]


@dataclass
class Library:
    """New chunks enter the index before SQL, and old ones leave it after. Searches check their hits against SQL,
    so a reader sees the old document or the new one, whole, wherever a crash falls."""

    db: Database
    index: Index
    networks: Networks
    model: str

    def __post_init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def embedder(self) -> Network:
        return await self.networks.get("embed", self.model)

    async def add(self, tenant: str, uploads: Sequence[Upload], origin: str) -> list[Json]:
        """Each document's outcome. One that cannot be read fails alone."""
        async with self._locks[tenant]:
            ids = [document_id(tenant, upload.owner, upload.path) for upload in uploads]
            known = await self.db.read(documents.with_ids, ids)
            outcomes: list[Json] = []
            ready: dict[str, tuple[Document, list[Chunk]]] = {}
            for id, upload in zip(ids, uploads, strict=True):
                fingerprint = digest(upload.title, upload.data)
                document = Document(id, upload.path, upload.title or "", origin, fingerprint, tenant, upload.owner)
                if known.get(id) == document and id not in ready:
                    outcomes.append({"status": "unchanged"})
                    continue
                embedder = await self.embedder()
                try:
                    ready[id] = document, await asyncio.to_thread(self._chunks, document, upload, embedder)
                    outcomes.append({"status": "indexed", "chunks": len(ready[id][1])})
                except Fault as fault:
                    outcomes.append({"status": "failed", "error": fault.as_dict()})
            if ready:
                pairs = [(document, chunk) for document, chunks in ready.values() for chunk in chunks]
                await self._embed(pairs)
                await self.index.upsert(tenant, await asyncio.to_thread(_entries, pairs))
                await self._replace(tenant, ready.keys(), list(ready.values()))
            return outcomes

    def _chunks(self, document: Document, upload: Upload, embedder: Network) -> list[Chunk]:
        if upload.filename is None:
            text = upload.data.decode().replace("\r\n", "\n").replace("\r", "\n")
        else:
            text = read_document(upload.filename, upload.data)
        passages = split(document.title, text if text.strip() else document.title, embedder)
        if not passages:
            raise Fault("empty_document", "The document holds no text.")
        return [
            Chunk(digest(document.id, document.title, position, heading, content), position, heading, content, "", b"")
            for position, (heading, content) in enumerate(passages)
        ]

    async def _embed(self, pairs: Sequence[tuple[Document, Chunk]]) -> None:
        for start in range(0, len(pairs), BATCH):
            batch = pairs[start : start + BATCH]
            texts = [with_context(document.title, chunk.heading, chunk.content) for document, chunk in batch]
            vectors = await (await self.embedder()).embed(texts, "document")
            for (_, chunk), vector in zip(batch, vectors, strict=True):
                chunk.model, chunk.vector = self.model, vector.tobytes()

    async def remove(self, tenant: str, ids: Collection[str]) -> int:
        async with self._locks[tenant]:
            found = await self.db.read(documents.with_ids, ids)
            if found:
                await self._replace(tenant, found.keys(), [])
            return len(found)

    async def _replace(self, tenant: str, gone: Collection[str], added: list[tuple[Document, list[Chunk]]]) -> None:
        stale = await self.db.write_bulk(documents.replace, tenant, list(gone), added)
        await self.index.delete(tenant, stale)

    async def reconcile(self) -> None:
        """Makes the index hold exactly what the store does. This also fills a new index, or a new model's."""
        for tenant in await self.db.read_bulk(documents.tenants):
            async with self._locks[tenant]:
                models = await self.db.read_bulk(documents.chunk_models, tenant)
                indexed = await self.index.ids(tenant)
                await self.index.delete(tenant, list(indexed - models.keys()))
                missing = [id for id, model in models.items() if id not in indexed or model != self.model]
                for start in range(0, len(missing), BATCH):
                    log.info("Filling the index from the store: %d of %d chunks", start, len(missing))
                    pairs = await self.db.read_bulk(documents.full_chunks, tenant, missing[start : start + BATCH])
                    outdated = [pair for pair in pairs if pair[1].model != self.model]
                    await self._embed(outdated)
                    await self.db.write_bulk(documents.set_vectors, [chunk for _, chunk in outdated])
                    await self.index.upsert(tenant, await asyncio.to_thread(_entries, pairs))
