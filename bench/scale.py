"""The first stage of a search under a knowledge scope, as an index of synthetic chunks grows.

python -m bench.scale [--sizes 10000 100000 1000000]

It uses the Weaviate that PERDURE_WEAVIATE_URL names, and otherwise the embedded index.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

from perdure.rag.index import tags
from perdure.rag.index.base import Entry
from perdure.rag.ingest import reembedding
from perdure.rag.search.hybrid import Query
from perdure.runtime.services import Services
from perdure.runtime.settings import Settings
from perdure.spec.values import digest
from perdure.store.knowledge import documents
from perdure.store.knowledge.documents import Chunk, Document
from perdure.store.knowledge.embeddings import Embedding

MODEL, TENANT = Embedding("synthetic"), "bench"
BATCH, PER_DOCUMENT, QUERIES = 10_000, 20, 300
SCOPES = {
    "half": "^/kb/public/",
    "a hundredth": "^/kb/staff/team1/",
    "a tenth, by a pattern": r"^/kb/staff/team\d*[37]/",
}

chance = np.random.default_rng(0)
# Like real embeddings, these gather around topics, and have far fewer true dimensions than 384.
TOPICS, MIXING = chance.normal(size=(2000, 32)), chance.normal(size=(32, 384))
# Zipf's law, less the commonest words, which are never indexed.
FREQUENCIES = np.cumsum(1 / np.arange(30, 50_030))


def vectors(count):
    latent = TOPICS[chance.integers(len(TOPICS), size=count)] + 0.6 * chance.normal(size=(count, 32))
    found = (latent @ MIXING + chance.normal(size=(count, 384))).astype(np.float32)
    return found / np.linalg.norm(found, axis=1, keepdims=True)


def texts(count, words):
    ranks = np.searchsorted(FREQUENCIES, chance.uniform(0, FREQUENCIES[-1], (count, words)))
    return [" ".join(f"w{rank}" for rank in row) for row in ranks.tolist()]


def batch(start):
    found, rows = [], zip(texts(BATCH, 60), vectors(BATCH), strict=True)
    for number in range(start // PER_DOCUMENT, (start + BATCH) // PER_DOCUMENT):
        path = f"/kb/{'staff' if number % 2 else 'public'}/team{number // 2 % 50}/{number}.md"
        own = [(at, *next(rows)) for at in range(PER_DOCUMENT)]
        chunks = [Chunk(digest(path, at), at, None, "", text, MODEL.key, "", v.tobytes()) for at, text, v in own]
        found.append((Document(digest(path), path, "", {}, "api", "", TENANT, None), chunks))
    return found


def store(tx, found):
    documents.revise(tx, TENANT)
    for document, chunks in found:
        documents.put(tx, document, [])
        documents.put_chunks(tx, document, chunks)


async def measure(services, scope, everything):
    """The median and the 99th percentile in ms, and how many of the ten truly nearest are among the candidates."""
    revision, times, recall = await services.db.read(documents.revision, TENANT), [], []
    for vector, text in zip(vectors(QUERIES + 10), texts(QUERIES + 10, 6), strict=True):
        started = time.perf_counter()
        found = await services.knowledge.searcher.candidates(
            Query(TENANT, None, scope, text, 5), vector, revision, MODEL
        )
        times.append((time.perf_counter() - started) * 1000)
        if len(times) <= 10 and scope == SCOPES["half"]:  # These only warm it up.
            tenth = np.sort(np.concatenate([part @ vector for part in everything]))[-10]
            recall.append((found.cosines >= tenth - 1e-5).sum() / 10)
    return f"{np.median(times[10:]):.0f} / {np.quantile(times[10:], 0.99):.0f}", recall


async def main(sizes):
    print(f"| Chunks | {' | '.join(SCOPES)} | Recall | Seconds to fill |\n|{'---|' * (len(SCOPES) + 3)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        async with Services.open(Settings(data_dir=Path(folder), database_url=None)) as services:
            library, public, filled, seconds = services.knowledge.library, [], 0, 0
            await reembedding.want(library, MODEL)
            index = await library.index(MODEL)
            try:
                for size in sizes:
                    started = time.perf_counter()
                    for start in range(filled, size, BATCH):
                        found, entries = batch(start), []
                        for document, chunks in found:
                            marks = tags.of_document(document)
                            entries += [
                                Entry(c.id, marks, c.content, np.frombuffer(c.vector, np.float32)) for c in chunks
                            ]
                        public.append(
                            np.stack([e.vector for at, e in enumerate(entries) if not at // PER_DOCUMENT % 2])
                        )
                        refused, _ = await asyncio.gather(
                            index.add(TENANT, entries), services.db.write_bulk(store, found)
                        )
                        assert not refused
                    await index.tidy(TENANT)
                    filled, seconds = size, seconds + time.perf_counter() - started
                    await asyncio.sleep(size / 20_000)  # A server compacts for a while after a bulk load.
                    cells, recalls = zip(
                        *[await measure(services, scope, public) for scope in SCOPES.values()], strict=True
                    )
                    print(f"| {size:,} | {' | '.join(cells)} | {np.mean(recalls[0]):.2f} | {seconds:.0f} |", flush=True)
            finally:
                await index.drop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    asyncio.run(main(parser.parse_args().sizes))
