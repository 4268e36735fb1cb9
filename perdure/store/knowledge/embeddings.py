"""Which embedding model the index serves, and which is to follow it."""

import msgspec
from msgspec import Struct
from sqlalchemy import select

from perdure.spec.values import digest, dumps
from perdure.store.tables import facts
from perdure.store.transaction import Tx


class Embedding(Struct, frozen=True):
    name: str
    # Of a folder's files, so that a model retrained in place counts as another.
    fingerprint: str = ""
    base_url: str | None = None
    # As app.yaml has it: the name of a variable, and not its value.
    api_key: str | None = None

    @property
    def key(self) -> str:
        return digest(self.fingerprint or self.name, self.base_url)[:8]


class EmbeddingRollout(Struct):
    active: Embedding
    next: Embedding | None = None
    # Their chunks and indexes are still to be removed.
    retired: list[Embedding] = []


_NAME = "embedding"
_READ = select(facts.c.value).where(facts.c.name == _NAME)


def rollout(tx: Tx) -> EmbeddingRollout:
    return msgspec.json.decode(tx.rows(_READ)[0].value, type=EmbeddingRollout)


def find(tx: Tx) -> EmbeddingRollout | None:
    return rollout(tx) if tx.row(_READ) else None


def save(tx: Tx, found: EmbeddingRollout) -> None:
    if not tx.insert_new(facts, {"name": _NAME, "value": dumps(found)}):
        tx.run(facts.update().where(facts.c.name == _NAME).values(value=dumps(found)))


def rearranged(old: EmbeddingRollout, active: Embedding, next: Embedding | None) -> EmbeddingRollout:
    kept = {model.key for model in (active, next) if model}
    others = {model.key: model for model in (*old.retired, old.active, old.next) if model and model.key not in kept}
    return EmbeddingRollout(active, next, list(others.values()))
