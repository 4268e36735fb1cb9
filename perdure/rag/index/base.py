"""What a search index must do. `tests/rag/test_index_conformance.py` holds every implementation to it."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from perdure.rag.models.engines import Vectors

Hits = list[tuple[str, float]]
# An entry is in scope if it has a tag from each group. So an empty group matches nothing.
Scope = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Entry:
    """The id and the tags are hex digests, so no user's text is ever part of a filter."""

    id: str
    tags: Sequence[str]
    # Separated by spaces.
    terms: str
    vector: Vectors


class Index(Protocol):
    """Holds the vectors of one embedding model. A tenant that never wrote reads as empty."""

    # Whether a crash can leave an entry stored, and yet out of a search's reach.
    loses_vectors: bool

    async def add(self, tenant: str, entries: Sequence[Entry]) -> dict[str, str]:
        """Replaces entries that have the same ids. Returns those that it refused, with the reasons."""

    async def delete(self, tenant: str, ids: Sequence[str]) -> None: ...

    def ids(self, tenant: str) -> AsyncIterator[list[str]]:
        """All of them, a page at a time."""

    async def count(self, tenant: str) -> int: ...

    async def searchable(self, tenant: str, ids: Sequence[str], vector: Vectors) -> set[str]:
        """Those of up to 1,000 ids that a search by vector can reach. Any vector of the right size will do."""

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        """Best first, with cosine similarity."""

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        """Best first, with BM25 score."""

    async def tidy(self, tenant: str) -> None:
        """Compacts what has been written."""

    async def scrub(self, tenant: str) -> None:
        """Removes what it can of deleted entries from its files."""

    async def ping(self) -> None:
        """Raises `Unavailable`, as every call does, if the index cannot be used."""

    async def drop(self) -> None:
        """Removes the whole index."""

    async def close(self) -> None: ...
