"""The embedded index: LanceDB in a folder, with a table for each tenant."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from math import isqrt
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS, BTree, IvfSq, LabelList
from lancedb.query import MatchQuery

from perdure.rag.index.base import Entry, Hits, Scope
from perdure.rag.models.engines import Vectors
from perdure.spec.values import digest

# Below this many rows, reading every vector is quick, and exact.
EXACT_ROWS = 20_000
PROBES = 24
_AS_GIVEN = FTS(
    base_tokenizer="whitespace",
    lower_case=False,
    stem=False,
    remove_stop_words=False,
    ascii_folding=False,
    max_token_length=None,
)
_INDEXES = {"terms": _AS_GIVEN, "tags": LabelList(), "id": BTree()}


def _listed(values: Sequence[str]) -> str:
    if not all(value.isalnum() for value in values):
        raise ValueError("filters take only digests")
    return ", ".join(map(repr, values))


class LanceIndex:
    loses_vectors = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._connection: Any = None
        self._tables: dict[str, Any] = {}

    def _path(self, tenant: str) -> Path:
        return self._folder / f"{digest(tenant)}.lance"

    async def _table(self, tenant: str, schema: Any = None) -> Any:
        """None if the tenant has no table, unless a schema is given to make it from."""
        if not (exists := (self._path(tenant) / "_versions").exists()):
            self._tables.pop(tenant, None)
        if tenant not in self._tables:
            if schema is None and not exists:
                return None
            # Another process may share the folder.
            self._connection = await lancedb.connect_async(self._folder, read_consistency_interval=timedelta(0))
            if exists:
                table = await self._connection.open_table(digest(tenant))
            else:
                table = await self._connection.create_table(digest(tenant), schema=schema, exist_ok=True)
            indexed = {column for index in await table.list_indices() for column in index.columns}
            for column, config in _INDEXES.items():
                if column not in indexed:
                    await table.create_index(column, config=config)
            self._tables[tenant] = table
        return self._tables[tenant]

    async def add(self, tenant: str, entries: Sequence[Entry]) -> dict[str, str]:
        refused = {e.id: "its vector is not finite" for e in entries if not np.isfinite(e.vector).all()}
        if entries := [entry for entry in entries if entry.id not in refused]:
            vectors = np.stack([entry.vector for entry in entries])
            columns = {name: [getattr(entry, name) for entry in entries] for name in ("id", "tags", "terms")}
            rows = pa.table(columns | {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])})
            table = await self._table(tenant, rows.schema)
            await table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)
            # Rows that the indexes lack are found all the same, only more slowly.
            stats = await table.index_stats("terms_idx")
            if stats.num_unindexed_rows * 10 > stats.num_indexed_rows:
                await self.tidy(tenant)
        return refused

    async def tidy(self, tenant: str) -> None:
        if not (table := await self._table(tenant)):
            return
        # The partitions are learnt again each time that the table has grown fourfold.
        rows = await table.count_rows()
        mark = self._path(tenant) / "trained_on"
        if rows >= max(EXACT_ROWS, 4 * int(mark.read_text() or 0) if mark.exists() else 0):
            config = IvfSq(distance_type="cosine", num_partitions=isqrt(rows) // 2, sample_rate=64, max_iterations=15)
            await table.create_index("vector", config=config, replace=True)
            mark.write_text(str(rows))
        # A search that is under way may still be reading the version before.
        await table.optimize(cleanup_older_than=timedelta(seconds=30))

    async def scrub(self, tenant: str) -> None:
        """Lance only marks rows as deleted, so every row and index is written anew."""
        if table := await self._table(tenant):
            await table.update(updates_sql={"terms": "terms"})
            for column, config in _INDEXES.items():
                await table.create_index(column, config=config, replace=True)
            (self._path(tenant) / "trained_on").unlink(missing_ok=True)
            await self.tidy(tenant)
            await asyncio.sleep(0.5)  # Searches of the old version finish.
            await table.optimize(cleanup_older_than=timedelta(seconds=0.4))

    async def delete(self, tenant: str, ids: Sequence[str]) -> None:
        if ids and (table := await self._table(tenant)):
            await table.delete(f"id IN ({_listed(ids)})")

    async def ids(self, tenant: str) -> AsyncIterator[list[str]]:
        if table := await self._table(tenant):
            found = (await table.query().select(["id"]).to_arrow())["id"]
            for start in range(0, len(found), 5000):
                yield found[start : start + 5000].to_pylist()

    async def count(self, tenant: str) -> int:
        table = await self._table(tenant)
        return int(await table.count_rows()) if table else 0

    async def searchable(self, tenant: str, ids: Sequence[str], vector: Vectors) -> set[str]:
        if not ids or not (table := await self._table(tenant)):
            return set()
        return set((await table.query().where(f"id IN ({_listed(ids)})").select(["id"]).to_arrow())["id"].to_pylist())

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        if not all(scope) or not (table := await self._table(tenant)):
            return []
        query = table.query().nearest_to(vector).column("vector").distance_type("cosine")
        # With no upper bound, a narrow scope reads on until it has enough.
        query = query.maximum_nprobes(0).minimum_nprobes(PROBES)
        return [(id, 1 - distance) for id, distance in await _top(query, "_distance", scope, limit)]

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        if not all(scope) or not terms or not (table := await self._table(tenant)):
            return []
        return await _top(table.query().nearest_to_text(MatchQuery(" ".join(terms), "terms")), "_score", scope, limit)

    async def ping(self) -> None:
        return

    async def drop(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def close(self) -> None:
        if self._connection:
            self._connection.close()


async def _top(query: Any, score: str, scope: Scope, limit: int) -> Hits:
    if scope:
        query = query.where(" AND ".join(f"array_has_any(tags, [{_listed(group)}])" for group in scope))
    found = await query.select(["id", score]).limit(limit).to_arrow()
    return list(zip(found["id"].to_pylist(), found[score].to_pylist(), strict=True))
