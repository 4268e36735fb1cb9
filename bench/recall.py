"""Recall through HTTP from a million records of 10,000 users, with caches cold.

python -m bench.recall [--records 1000000] [--users 10000]

The records are written straight to the store, with random vectors. Each query is new, and is really embedded.
"""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec import structs

from perdure.store import tables
from perdure.store.memory import memories
from perdure.store.memory.memories import Entry, Holder
from perdure.testing import serve

APP = """
name: recall
memory:
  note_v1: {schema: {type: object, properties: {text: {type: string}, kind: {type: string}}}, index: [kind]}
roles: {assistant: {memory: [note_v1]}}
"""


def fill(tx, holders, numbers, model):
    """In turn, so that each user's rows are scattered through the table, as they would be."""
    vectors = np.random.default_rng(numbers[0]).normal(size=(len(numbers), 384)).astype(np.float32) / 384**0.5
    rows = []
    for number, vector in zip(numbers, vectors, strict=True):
        (holder, id), text = (
            holders[number % len(holders)],
            f"Note {number}, on something that this customer once said.",
        )
        own = {"id": f"{number:032x}", "record": f"{number:032x}", "born": number // len(holders) + 1, "text": text}
        data, owned = {"text": text, "kind": f"k{number % 7}"}, {"tenant": holder.tenant, "owner": holder.subject}
        entry = Entry(holder_id=id, schema="note_v1", data=data, source={}, created_at=0, **own, **owned)
        rows.append(structs.asdict(entry) | {"model": model, "vector": vector.tobytes()})
    tx.insert(tables.memories, *rows)


async def load(services, records, users):
    holders = [(holder := Holder("default", "user", f"u{number}"), holder.id) for number in range(users)]
    model = (await services.knowledge.library.active()).key
    await services.db.write_bulk(lambda tx: [memories.begin(tx, holder) for holder, _ in holders])
    await services.db.write_bulk(lambda tx: tx.run(tables.holders.update().values(revision=records // users + 1)))
    for start in range(0, records, 20_000):
        await services.db.write_bulk(fill, holders, range(start, min(start + 20_000, records)), model)
    while any(h.revision - h.done > 500 for h in await services.db.read(memories.large_holders, model, 500)):  # noqa: ASYNC110
        await asyncio.sleep(1)


def main(records, users):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "app.yaml").write_text(APP)
        with serve(folder) as app:
            app.wait(load(app.stack.services, records, users))
            for name, narrowing in {"By meaning": {}, "With a filter": {"filter": {"kind": "k3"}}}.items():
                times = []
                for number in range(510):
                    asked = {
                        "user": f"u{random.randrange(users)}",
                        "query": f"{name}: what did they say of order {number}?",
                    }
                    started = time.perf_counter()
                    assert len(app.post("/v1/memory/note_v1/search", **asked, **narrowing)["data"]) == 8
                    times.append((time.perf_counter() - started) * 1000)
                print(f"{name}: p50 {np.median(times[10:]):.0f} ms, p99 {np.quantile(times[10:], 0.99):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=10_000)
    main(**vars(parser.parse_args()))
