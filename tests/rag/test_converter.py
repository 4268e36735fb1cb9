"""Converting models, with or without the `torch` extra."""

import asyncio
import json
import logging
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

import numpy as np
import pytest

from perdure.downloads import conda
from perdure.rag.models import converter, engines
from perdure.rag.models.inference import ENGLISH, MULTILINGUAL, SearchModels
from perdure.runtime.settings import Settings
from perdure.spec.errors import Unavailable
from perdure.store.knowledge.embeddings import Embedding
from perdure.workers.temporal_server import free_port
from tests.support import ROOT

QUERY = "How long do I have to return it?"
TEXTS = [
    "You can return items within 30 days of delivery.",
    "订单签收后三十天内可以退货。",
    "Shipping is free over $50, and takes three to five working days. " * 30,
    "Kettle",
]
# Runs the engine of PERDURE_DEVICE, which is sentence-transformers in fp32, and saves one model as a user would.
REFERENCE = """
import json, runpy, sys
from sentence_transformers import SentenceTransformer

engines, query, texts, models, saved = json.load(sys.stdin)
on_device = runpy.run_path(engines)["on_device"]
outputs = {}
for embedder, reranker in models:
    outputs[embedder] = on_device("embed", embedder, "cpu")(texts).tolist()
    outputs[reranker] = on_device("rerank", reranker, "cpu")([(query, text) for text in texts])[:, -1].tolist()
SentenceTransformer(models[0][0], device="cpu").save(saved)
print(json.dumps(outputs))
"""


@asynccontextmanager
async def closing(models):
    try:
        yield models
    finally:
        await models.close()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def reference(saved):
    python = asyncio.run(converter.interpreter(Settings().cache_dir))
    given = json.dumps([engines.__file__, QUERY, TEXTS, [ENGLISH, MULTILINGUAL], str(saved)])
    printed = subprocess.check_output([*python, "-c", REFERENCE], input=given, text=True)
    return {name: np.array(rows) for name, rows in json.loads(printed.splitlines()[-1]).items()}


@pytest.mark.parametrize("names", [ENGLISH, MULTILINGUAL], ids=["en", "multilingual"])
async def test_the_int8_exports_agree_with_sentence_transformers(names, reference):
    async with closing(SearchModels(Settings().cache_dir)) as models:
        embedder = await models.get("embed", Embedding(names[0]))
        for bulk in (False, True):
            assert (await embedder.embed(TEXTS, bulk=bulk) * reference[names[0]]).sum(axis=1).min() > 0.98
        reranker = await models.get("rerank", Embedding(names[1]))
        found = await reranker.relevance(QUERY, TEXTS)
    wanted = reference[names[1]]
    assert np.abs(found - wanted).max() < 1 and found.argmax() == wanted.argmax()


async def test_a_model_that_a_user_saved_is_converted_whatever_their_pythonpath(
    reference, saved, tmp_path, monkeypatch
):
    if not converter.has_extra():
        (tmp_path / "torch.py").write_text("raise ImportError('meant for another Python')")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    await converter.convert(Settings().cache_dir, "embed", str(saved), True, tmp_path)
    assert (engines.Onnx(tmp_path, 1)(TEXTS) * reference[ENGLISH[0]]).sum(axis=1).min() > 0.98


@pytest.mark.skipif(not converter.has_extra(), reason="It needs the `torch` extra.")
async def test_with_a_device_sentence_transformers_serves(reference):
    async with closing(SearchModels(Settings().cache_dir, "cpu")) as models:
        embedder = await models.get("embed", Embedding(ENGLISH[0]))
        assert np.allclose(await embedder.embed(TEXTS), reference[ENGLISH[0]], atol=1e-4)


def install_metadata(folder, monkeypatch, **versions):
    for name, version in versions.items():
        (folder / f"{name}-{version}.dist-info").mkdir()
        (folder / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(folder)


async def test_with_the_extra_no_converter_is_fetched(tmp_path, monkeypatch):
    install_metadata(tmp_path, monkeypatch, sentence_transformers="7.0.0.dev1", onnx="1.24.0")
    assert (await converter.interpreter(tmp_path / "cache"))[0] == sys.executable
    assert not (tmp_path / "cache").exists()


async def test_a_device_without_the_extra_is_refused_before_any_download(tmp_path, monkeypatch):
    install_metadata(tmp_path, monkeypatch, sentence_transformers="2.7.0", onnx="1.24.0")
    with pytest.raises(Unavailable, match=r"PERDURE_DEVICE needs .* `torch` extra"):
        await SearchModels(tmp_path / "cache", "cuda").get("embed", Embedding(ENGLISH[0]))
    assert not (tmp_path / "cache").exists()


async def test_offline_a_model_that_needs_the_converter_is_refused_with_the_ways_out(tmp_path, monkeypatch):
    install_metadata(tmp_path, monkeypatch, sentence_transformers="2.7.0")
    monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{free_port()}/channel")
    with pytest.raises(Unavailable, match=r"L6-v2 .* converter: .*refused.* `torch` extra.*CACHE_DIR") as refused:
        await SearchModels(tmp_path / "cache").get("embed", Embedding(ENGLISH[0]))
    assert refused.value.code == "rag_model_unavailable"
    assert [path.suffix for path in (tmp_path / "cache/models").iterdir()] == [".lock"]


async def test_a_model_that_the_release_converted_is_used_as_it_is(tmp_path, caplog):
    await SearchModels(Settings().cache_dir).get("embed", Embedding(ENGLISH[0]))
    folder = "models/all-MiniLM-L6-v2-c199aad5"  # As the release named it.
    shutil.copytree(Settings().cache_dir / folder, tmp_path / folder)
    with caplog.at_level(logging.INFO, "perdure"):
        caplog.clear()
        embedder = await SearchModels(tmp_path).get("embed", Embedding(ENGLISH[0]))
    assert (await embedder.embed(["Kettle"])).shape == (1, 384)
    assert not caplog.messages and list(tmp_path.glob("*/*")) == [tmp_path / folder]


def test_an_app_with_no_knowledge_intents_or_memory_fetches_no_model(start, model, tmp_path):
    model.script("Hello.")
    with start(ROOT / "perdure/examples/hello", cache_dir=tmp_path / "cache") as app:
        assert app.stack.services.settings.cache_dir == tmp_path / "cache"
        assert app.say("c", "Hi")["reply"]["content"] == "Hello."
        assert app.post("/v1/rag/search", query="anything")["results"] == []
        assert app.get("/v1/rag/health")["status"] == "ok"
    assert not (tmp_path / "cache").exists()


def test_the_converter_has_the_versions_that_the_extra_is_tested_with():
    assert set(converter.CONVERTER.wheels) <= set((ROOT / "constraints.txt").read_text().splitlines())
