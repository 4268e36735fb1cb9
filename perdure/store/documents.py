"""Documents, their chunks and the chunks' vectors. Any index can be rebuilt from these."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs
from sqlalchemy import bindparam, or_, select

from perdure.store.tables import chunks, documents, facts
from perdure.store.transaction import AnyRow, Tx, new_id, ownership


class Document(Struct, frozen=True):
    id: str
    path: str
    title: str
    origin: str  # "folder" or "api"
    digest: str
    tenant: str
    owner: str | None


class Chunk(Struct):
    id: str
    position: int
    heading: str
    content: str
    model: str
    vector: bytes


_DOCUMENT = [documents.c[name] for name in Document.__struct_fields__]
_CHUNK = [chunks.c[name] for name in Chunk.__struct_fields__]
_WANTED = (chunks.c.tenant == bindparam("tenant"), chunks.c.id.in_(bindparam("ids", expanding=True)))
_PASSAGES = (
    select(chunks.c.id, chunks.c.heading, chunks.c.content, documents.c.path, documents.c.title)
    .join_from(chunks, documents)
    .where(*_WANTED, or_(documents.c.owner.is_(None), documents.c.owner == bindparam("user")))
)
_REVISION = select(facts.c.value).where(facts.c.name == bindparam("name"))


def revision(tx: Tx, tenant: str) -> str | None:
    """Changes whenever the tenant's documents do. None if it never had any."""
    row = tx.row(_REVISION, name=f"knowledge {tenant}")
    return row.value if row else None


def _revise(tx: Tx, tenant: str) -> None:
    name = f"knowledge {tenant}"
    if not tx.insert_new(facts, {"name": name, "value": new_id()}):
        tx.run(facts.update().where(facts.c.name == name).values(value=new_id()))


def tenants(tx: Tx) -> list[str]:
    return [row.tenant for row in tx.rows(select(documents.c.tenant).distinct())]


def of_tenant(tx: Tx, tenant: str) -> list[Document]:
    return [Document(*row) for row in tx.rows(select(*_DOCUMENT).where(documents.c.tenant == tenant))]


def with_ids(tx: Tx, ids: Collection[str]) -> dict[str, Document]:
    return {row.id: Document(*row) for row in tx.rows(select(*_DOCUMENT).where(documents.c.id.in_(ids)))}


def replace(tx: Tx, tenant: str, gone: Collection[str], added: Sequence[tuple[Document, list[Chunk]]]) -> list[str]:
    """Removes the documents in `gone` and adds others, at one stroke. Returns the ids of chunks that are no more."""
    _revise(tx, tenant)
    before = {row.id for row in tx.rows(select(chunks.c.id).where(chunks.c.document_id.in_(gone)))}
    tx.run(documents.delete().where(documents.c.id.in_(gone)))
    for document, parts in added:
        owned = ownership(document)
        tx.insert(documents, structs.asdict(document) | owned)
        tx.insert(chunks, *(structs.asdict(chunk) | owned | {"document_id": document.id} for chunk in parts))
    return list(before - {chunk.id for _, parts in added for chunk in parts})


def chunk_models(tx: Tx, tenant: str) -> dict[str, str]:
    """For each of the tenant's chunks, the model that embedded it."""
    return {row.id: row.model for row in tx.rows(select(chunks.c.id, chunks.c.model).where(chunks.c.tenant == tenant))}


def full_chunks(tx: Tx, tenant: str, ids: Sequence[str]) -> list[tuple[Document, Chunk]]:
    query = select(*_DOCUMENT, *_CHUNK).join_from(chunks, documents).where(*_WANTED)
    split = len(_DOCUMENT)
    return [(Document(*row[:split]), Chunk(*row[split:])) for row in tx.rows(query, tenant=tenant, ids=ids)]


def set_vectors(tx: Tx, changed: Sequence[Chunk]) -> None:
    for chunk in changed:
        tx.update(chunks, chunk.id, model=chunk.model, vector=chunk.vector)


def passages(tx: Tx, tenant: str, user: str | None, ids: Sequence[str]) -> dict[str, AnyRow]:
    return {row.id: row for row in tx.rows(_PASSAGES, tenant=tenant, user=user, ids=ids)}
