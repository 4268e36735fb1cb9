"""The embedded index: LanceDB in a folder, with a table for each tenant."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS
from lancedb.query import MatchQuery

from perdure.rag.index import Entry, Hits, Scope
from perdure.rag.inference import Vectors
from perdure.spec.values import digest

_AS_GIVEN = FTS(
    base_tokenizer="whitespace",
    lower_case=False,
    stem=False,
    remove_stop_words=False,
    ascii_folding=False,
    max_token_length=None,
)


def _one_of(column: str, values: Sequence[str]) -> str:
    if not all(value.isalnum() for value in values):
        raise ValueError(f"{column} filters take only digests")
    return f"{column} IN ({', '.join(map(repr, values))})" if values else "false"


def _where(scope: Scope) -> str:
    places = f"{_one_of('folder', scope.folders)} OR {_one_of('document', scope.documents)}"
    return _one_of("owner", scope.owners) + ("" if scope.everywhere else f" AND ({places})")


class LanceIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._connection: Any = None
        self._tables: dict[str, Any] = {}

    async def _table(self, tenant: str, schema: Any = None) -> Any:
        """None if the tenant has no table, unless a schema is given to make it from."""
        if tenant not in self._tables:
            self._connection = self._connection or await lancedb.connect_async(
                self._folder,
                read_consistency_interval=timedelta(0),  # Another process may share the folder.
            )
            if schema is None and not (self._folder / f"{digest(tenant)}.lance" / "_versions").exists():
                return None
            if schema is None:
                table = await self._connection.open_table(digest(tenant))
            else:
                table = await self._connection.create_table(digest(tenant), schema=schema, exist_ok=True)
            if not await table.list_indices():
                await table.create_index("terms", config=_AS_GIVEN)
            self._tables[tenant] = table
        return self._tables[tenant]

    async def upsert(self, tenant: str, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        vectors = np.stack([entry.vector for entry in entries])
        columns = {name: [getattr(entry, name) for entry in entries] for name in ("id", "document", "folder", "owner")}
        columns["terms"] = [" ".join(entry.terms) for entry in entries]
        rows = pa.table(columns | {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])})
        table = await self._table(tenant, rows.schema)
        await table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)
        await table.optimize(cleanup_older_than=timedelta(minutes=1))

    async def delete(self, tenant: str, ids: Sequence[str]) -> None:
        if ids and (table := await self._table(tenant)):
            await table.delete(_one_of("id", ids))

    async def ids(self, tenant: str) -> set[str]:
        table = await self._table(tenant)
        return set((await table.query().select(["id"]).to_arrow())["id"].to_pylist()) if table else set()

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        if scope.empty or not (table := await self._table(tenant)):
            return []
        query = table.query().nearest_to(vector).column("vector").distance_type("cosine")
        return [(id, 1 - distance) for id, distance in await _top(query, "_distance", scope, limit)]

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        if scope.empty or not terms or not (table := await self._table(tenant)):
            return []
        return await _top(table.query().nearest_to_text(MatchQuery(" ".join(terms), "terms")), "_score", scope, limit)

    async def close(self) -> None:
        if self._connection:
            self._connection.close()


async def _top(query: Any, score: str, scope: Scope, limit: int) -> Hits:
    found = await query.where(_where(scope)).select(["id", score]).limit(limit).to_arrow()
    return list(zip(found["id"].to_pylist(), found[score].to_pylist(), strict=True))
