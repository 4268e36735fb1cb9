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
    """A passage or a record, as an index holds it. The id and the tags are hex digests, so no user's text is ever part
    of a filter.
    """

    id: str
    """What identifies the entry within its tenant."""
    tags: Sequence[str]
    """What a search's scope is tested against."""
    terms: str
    """The words that a keyword search matches, separated by spaces."""
    vector: Vectors
    """The embedding of the entry's text."""


class Index(Protocol):
    """A search index that a plugin can supply. It holds the vectors of one embedding model.

    Tenants are kept apart, and one that never wrote reads as empty.
    """

    loses_vectors: bool
    """Whether a crash can leave an entry stored, and yet out of a search's reach."""

    async def add(self, tenant: str, entries: Sequence[Entry]) -> dict[str, str]:
        """Stores entries, replacing any with the same ids. Returns the ids that it refused, each with the reason."""

    async def delete(self, tenant: str, ids: Sequence[str]) -> None:
        """Removes the entries with these ids."""

    def ids(self, tenant: str) -> AsyncIterator[list[str]]:
        """The ids of all the tenant's entries, a page at a time."""

    async def count(self, tenant: str) -> int:
        """How many entries the tenant has."""

    async def searchable(self, tenant: str, ids: Sequence[str], vector: Vectors) -> set[str]:
        """Those of up to 1,000 ids that a search by vector can reach. Any vector of the right size will do."""

    async def nearest(self, tenant: str, vector: Vectors, scope: Scope, limit: int) -> Hits:
        """The ids in scope that are nearest to the vector, best first, each with its cosine similarity."""

    async def matching(self, tenant: str, terms: Sequence[str], scope: Scope, limit: int) -> Hits:
        """The ids in scope that match the terms, best first, each with its BM25 score."""

    async def tidy(self, tenant: str) -> None:
        """Compacts what has been written."""

    async def scrub(self, tenant: str) -> None:
        """Removes what it can of deleted entries from its files."""

    async def ping(self) -> None:
        """Raises `Unavailable`, as every call does, if the index cannot be used."""

    async def drop(self) -> None:
        """Removes the whole index."""

    async def close(self) -> None:
        """Releases its connections and files."""
