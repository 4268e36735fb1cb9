"""The production index: a Weaviate collection with native multi-tenancy."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import weaviate
from weaviate.classes.config import Configure, DataType, Property, StopwordsPreset, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.init import Auth
from weaviate.classes.query import Filter, MetadataQuery
from weaviate.classes.tenants import Tenant
from weaviate.connect import ConnectionParams, ProtocolParams
from weaviate.exceptions import WeaviateBaseError

from perdure.rag.index import Entry, Hits, Scope
from perdure.rag.inference import Vectors
from perdure.spec.errors import Unavailable
from perdure.spec.values import digest, preview

# Left alone, the client retries against a dead server for a minute.
READ_SECONDS = 4
WRITE_SECONDS = 60
# Weaviate deletes or returns at most 10,000 objects at once, and is silent about the rest.
BATCH = 1000


def _endpoint(url: str) -> ProtocolParams:
    parts = urlsplit(url if "//" in url else f"//{url}")
    secure = parts.scheme in ("https", "grpcs")
    return ProtocolParams(host=parts.hostname or "", port=parts.port or (443 if secure else 80), secure=secure)


def _filter(scope: Scope) -> Any:
    owners = Filter.by_property("owner").contains_any(list(scope.owners))
    if scope.everywhere:
        return owners
    places = {"folder": scope.folders, "document": scope.documents}
    return owners & Filter.any_of([Filter.by_property(n).contains_any(list(ids)) for n, ids in places.items() if ids])


class WeaviateIndex:
    def __init__(self, name: str, url: str, grpc_url: str | None = None, api_key: str | None = None) -> None:
        http = _endpoint(url)
        grpc = _endpoint(grpc_url) if grpc_url else ProtocolParams(host=http.host, port=50051, secure=http.secure)
        self._name = name
        self._client = weaviate.WeaviateAsyncClient(
            ConnectionParams(http=http, grpc=grpc),
            auth_client_secret=Auth.api_key(api_key) if api_key else None,
            skip_init_checks=True,  # They include a call to pypi.org.
        )
        self._preparing = asyncio.Lock()
        self._prepared = False
        self._tenants: set[str] = set()

    async def _prepare(self) -> None:
        async with self._preparing:
            if self._prepared:
                return
            await self._client.connect()
            if not await self._client.collections.exists(self._name):
                await self._create()
            self._prepared = True

    async def _create(self) -> None:
        ids = [
            Property(name=name, data_type=DataType.TEXT, tokenization=Tokenization.FIELD, index_searchable=False)
            for name in ("document", "folder", "owner")
        ]
        terms = Property(
            name="terms", data_type=DataType.TEXT, tokenization=Tokenization.WHITESPACE, index_filterable=False
        )
        await self._client.collections.create(
            self._name,
            properties=[*ids, terms],
            vector_config=Configure.Vectors.self_provided(),
            inverted_index_config=Configure.inverted_index(stopwords_preset=StopwordsPreset.NONE),
            multi_tenancy_config=Configure.multi_tenancy(enabled=True, auto_tenant_activation=True),
        )

    @asynccontextmanager
    async def _shard(self, tenant: str, seconds: float, create: bool = False) -> AsyncIterator[Any]:
        """The tenant's part of the collection, or None if it has none, under a deadline."""
        name = digest(tenant)
        try:
            async with asyncio.timeout(seconds):
                await self._prepare()
                collection = self._client.collections.use(self._name)
                if name not in self._tenants and await collection.tenants.exists(name):
                    self._tenants.add(name)
                if name not in self._tenants and create:
                    await collection.tenants.create(Tenant(name=name))
                    self._tenants.add(name)
                yield collection.with_tenant(name) if name in self._tenants else None
        except (TimeoutError, WeaviateBaseError) as error:
            # The server may come back empty, so what is known of it is forgotten.
            self._prepared, self._tenants = False, set()
            cause = preview(str(error).strip()) or f"no answer within {seconds} s"
            raise Unavailable("index_unavailable", f"Weaviate cannot be used: {cause}") from None

    async def upsert(self, tenant: str, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), BATCH):
            objects = [
                DataObject(
                    {"document": e.document, "folder": e.folder, "owner": e.owner, "terms": " ".join(e.terms)},
                    uuid=UUID(e.id),
                    vector=e.vector.tolist(),
                )
                for e in entries[start : start + BATCH]
            ]
            async with self._shard(tenant, WRITE_SECONDS, create=True) as shard:
                # This raises only if every object fails.
                if errors := (await shard.data.insert_many(objects)).errors:
                    first = next(iter(errors.values())).message
                    raise Unavailable("index_unavailable", f"Weaviate refused {len(errors)} chunks: {first}")

    async def delete(self, tenant: str, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), BATCH):
            async with self._shard(tenant, WRITE_SECONDS) as shard:
                if shard is not None:
                    await shard.data.delete_many(Filter.by_id().contains_any([UUID(i) for i in ids[start:][:BATCH]]))

    async def ids(self, tenant: str) -> set[str]:
        found: list[UUID] = []
        while True:
            async with self._shard(tenant, READ_SECONDS) as shard:
                if shard is None:
                    return set()
                page = await shard.query.fetch_objects(
                    limit=BATCH, after=found[-1] if found else None, return_properties=[]
                )
            found += [item.uuid for item in page.objects]
            if len(page.objects) < BATCH:
                return {uuid.hex for uuid in found}

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        async with self._shard(tenant, READ_SECONDS) as shard:
            if shard is None or scope.empty:
                return []
            found = await shard.query.near_vector(
                vector.tolist(),
                filters=_filter(scope),
                limit=limit,
                return_properties=[],
                return_metadata=MetadataQuery(distance=True),
            )
        return [(item.uuid.hex, 1 - item.metadata.distance) for item in found.objects]

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        async with self._shard(tenant, READ_SECONDS) as shard:
            if shard is None or scope.empty or not terms:
                return []
            found = await shard.query.bm25(
                " ".join(terms),
                query_properties=["terms"],
                filters=_filter(scope),
                limit=limit,
                return_properties=[],
                return_metadata=MetadataQuery(score=True),
            )
        return [(item.uuid.hex, item.metadata.score) for item in found.objects]

    async def close(self) -> None:
        await self._client.close()
