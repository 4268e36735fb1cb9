"""Caches that one process keeps, with each tenant's hit rate."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import TTLCache

from perdure.spec.values import Json
from perdure.telemetry.metrics import CACHE_LOOKUPS

T = TypeVar("T")

SECONDS = 3600


class Cache(Generic[T]):
    """The tenant is part of every key."""

    def __init__(self, name: str, size: int, size_of: Callable[[T], int] | None = None) -> None:
        self.name = name
        self._entries: TTLCache[tuple[str, Hashable], T] = TTLCache(size, SECONDS, getsizeof=size_of)
        self._counts = Counter[tuple[str, bool]]()

    def peek(self, tenant: str, key: Hashable) -> T | None:
        return self._entries.get((tenant, key))

    def count(self, tenant: str, hit: bool) -> None:
        self._counts[tenant, hit] += 1
        CACHE_LOOKUPS.labels(self.name, "hit" if hit else "miss").inc()

    def get(self, tenant: str, key: Hashable) -> T | None:
        found = self.peek(tenant, key)
        self.count(tenant, found is not None)
        return found

    def put(self, tenant: str, key: Hashable, value: T) -> None:
        self._entries[tenant, key] = value

    def clear(self) -> None:
        self._entries.clear()

    def figures(self, tenant: str) -> Json:
        hits = self._counts[tenant, True]
        misses = self._counts[tenant, False]
        return {"hits": hits, "misses": misses, "hit_rate": round(hits / (hits + misses), 4) if hits + misses else None}
