"""Changing the embedding model: the new index is built beside the old one, which serves until it is whole."""

import logging
from itertools import groupby

from perdure.rag.index.repair import IndexRepair
from perdure.rag.ingest.library import MEMORY, WRITING, Draft, Library
from perdure.spec.errors import Fault
from perdure.store.knowledge import documents, embeddings
from perdure.store.knowledge.embeddings import Embedding, EmbeddingRollout
from perdure.store.transaction import Tx

log = logging.getLogger(__name__)

BATCH = 32


async def want(library: Library, model: Embedding) -> None:
    """Makes this the model to serve: at once if no document needs embedding, and otherwise once `advance` is done."""

    def choose(tx: Tx) -> None:
        old = embeddings.find(tx) or EmbeddingRollout(model)
        at_once = old.active.key == model.key or not documents.revisions(tx)
        embeddings.save(tx, embeddings.rearranged(old, *((model, None) if at_once else (old.active, model))))

    old = await library.db.read(embeddings.find)
    if old is None or (old.next or old.active) != model:
        async with library.db.exclusive(WRITING):
            await library.db.write(choose)


async def advance(library: Library, after: str) -> str:
    """Embeds a few documents for the next model, or switches to it if none is left. Returns where to go on from."""
    db = library.db
    model = (await db.read(embeddings.rollout)).next
    if model is None:
        return ""
    drafts = [Draft(*found) for found in await db.read_bulk(documents.lacking, model.key, after, BATCH)]
    if not drafts:
        return "" if after else await _switch(library, model)
    await library.embed(model, drafts)
    async with db.exclusive(WRITING):
        ids = [draft.document.id for draft in drafts]
        # One that was replaced meanwhile still lacks chunks, and so comes round again.
        now = await db.read_bulk(documents.with_ids, ids)
        done = await db.read_bulk(documents.chunks_of, ids, model.key)
        ready = [d for d in drafts if now.get(d.document.id) == d.document and d.document.id not in done.values()]
        ready.sort(key=lambda draft: draft.document.tenant)
        for _, group in groupby(ready, lambda draft: draft.document.tenant):
            if refused := await library.enter(model, [(d.document, chunk) for d in group for chunk in d.chunks]):
                raise Fault("index_refused", f"The new index refused a chunk: {next(iter(refused.values()))}")
        await db.write_bulk(_keep, ready)
    if failed := next((draft for draft in drafts if draft.outcome), None):
        raise Fault("index_refused", f"{failed.document.path} cannot be embedded anew: {failed.outcome}")
    return ids[-1]


def _keep(tx: Tx, drafts: list[Draft]) -> None:
    for draft in drafts:
        documents.put_chunks(tx, draft.document, draft.chunks)


async def _switch(library: Library, model: Embedding) -> str:
    def switch(tx: Tx) -> bool:
        old = embeddings.rollout(tx)
        if old.next != model or documents.lacking(tx, model.key, "", 1):
            return False
        embeddings.save(tx, embeddings.rearranged(old, model, None))
        return True

    for tenant in await library.db.read_bulk(documents.revisions):
        await IndexRepair(library, model, tenant).check_all()
    async with library.db.exclusive(WRITING):
        if await library.db.write_bulk(switch):
            log.info("Search now uses the embedding model %s", model.name)
    return ""


async def clear_away(library: Library) -> None:
    """Removes a part of what retired models left."""
    db = library.db
    async with db.exclusive(WRITING):
        rollout = await db.read(embeddings.rollout)
        if not rollout.retired:
            return
        for tenant in await db.read_bulk(documents.revisions):
            if await db.write_bulk(documents.drop_chunks, tenant, rollout.retired[0].key):
                return
        model = rollout.retired.pop(0)
        for of in ("", MEMORY):
            await (await library.index(model, of)).drop()
        await db.write(embeddings.save, rollout)
