"""What happens when Weaviate is killed."""

import time

import numpy as np
import pytest

from perdure.spec.errors import Unavailable
from perdure.store.knowledge import documents
from perdure.testing import until
from tests.support import fresh, perdure, write_app
from tests.weaviate_server import Weaviate, needs_program

APP = "name: a\nlanguage: en\nroles: {a: {}}"
pytestmark = needs_program


@pytest.fixture
def server(tmp_path):
    (server := Weaviate(tmp_path / "weaviate")).start()
    yield server
    server.kill()


def notes(first, count):
    words = np.random.default_rng(first).choice("red tea fox oak sun ice gem map owl rye".split(), (count, 6))  # noqa: SIM905
    return [{"path": f"/{first + n}", "text": f"{' '.join(row)} {first + n}"} for n, row in enumerate(words)]


async def not_found_by_vector(services):
    library, db = services.knowledge.library, services.db
    index = await library.index(model := await library.active())
    ids = [row.id for row in await db.read(documents.newest_chunks, "default", model.key, None, 10_000)]
    try:
        return [
            chunk.id
            for _, chunk in await db.read(documents.full_chunks, ids)
            if chunk.id not in dict(await index.nearest("default", np.frombuffer(chunk.vector, np.float32), (), 10))
        ]
    except Unavailable:
        return ids


@pytest.mark.parametrize("moment", ["during", "after"])
def test_every_acknowledged_chunk_is_found_again_after_a_kill(start, server, tmp_path, moment):
    with start(write_app(tmp_path / "app", APP), **server.settings) as app:
        app.post("/v1/rag/index?wait=true", documents=notes(0, 600))
        before = app.post("/v1/rag/search", query="red fox")["results"]
        if moment == "during":
            job = app.post("/v1/rag/index", documents=notes(600, 900))
            until(lambda: app.get(f"/v1/rag/jobs/{job['id']}")["done"])
        server.kill()

        began, refused = time.monotonic(), app.http.post("/v1/rag/search", json={"query": fresh()})
        assert (refused.status_code, refused.json()["code"]) == (
            503,
            "index_unavailable",
        ) and time.monotonic() < began + 5
        assert app.get("/v1/rag/health")["status"] == "unavailable"
        if moment == "after":
            assert app.post("/v1/rag/search", query="red fox")["results"] == before
            assert app.http.delete("/v1/rag/documents", params={"path": "/0"}).status_code == 200

        server.start()
        total = 1500 if moment == "during" else 599

        def is_whole():
            index = app.get("/v1/rag/health")["index"]
            return index["chunks"] == index["indexed_chunks"] == total and not app.wait(
                not_found_by_vector(app.stack.services)
            )

        until(is_whole, 60)


def test_rebuild_moves_from_the_embedded_index_and_a_wrong_key_is_named(start, server, tmp_path):
    folder, data = write_app(tmp_path / "app", APP), tmp_path / "data"
    with start(folder, data_dir=data) as app:
        app.post("/v1/rag/index?wait=true", documents=notes(0, 30))
        before = app.post("/v1/rag/search", query="red fox 7", top_k=1)["results"][0]["chunk_id"]
    settings = {f"PERDURE_{name.upper()}": value for name, value in server.settings.items()}
    refused = perdure("index", "--rebuild", "--data", data, env=settings | {"PERDURE_WEAVIATE_API_KEY": "wrong"})
    assert refused.returncode == 1 and "PERDURE_WEAVIATE_API_KEY" in refused.stderr
    assert "30 had to be written" in perdure("index", "--rebuild", "--data", data, env=settings).stdout
    with start(folder, data_dir=data, **server.settings) as app:
        assert app.post("/v1/rag/search", query="red fox 7", top_k=1)["results"][0]["chunk_id"] == before
