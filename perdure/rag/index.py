"""What a search index must do. `tests/rag/test_index_conformance.py` holds every implementation to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from perdure.rag.inference import Vectors

Hits = list[tuple[str, float]]


@dataclass(frozen=True)
class Entry:
    """All ids are hex digests, so no user's text is ever part of a filter."""

    id: str
    document: str
    folder: str
    owner: str
    terms: Sequence[str]
    vector: Vectors


@dataclass(frozen=True)
class Scope:
    """Entries of these owners and, unless `everywhere`, only those in these folders or documents."""

    owners: Sequence[str]
    everywhere: bool = True
    folders: Sequence[str] = ()
    documents: Sequence[str] = ()

    @property
    def empty(self) -> bool:
        return not self.owners or not (self.everywhere or self.folders or self.documents)


class Index(Protocol):
    """Holds the vectors of one embedding model. A tenant that never wrote reads as empty."""

    async def upsert(self, tenant: str, entries: Sequence[Entry]) -> None: ...

    async def delete(self, tenant: str, ids: Sequence[str]) -> None: ...

    async def ids(self, tenant: str) -> set[str]: ...

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        """Best first, with cosine similarity."""

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        """Best first, with BM25 score."""

    async def close(self) -> None: ...
