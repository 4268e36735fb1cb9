"""The embedding and reranking models: which an app uses, and loading each of them once."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from perdure.downloads.once import build_once
from perdure.rag.ingest import processes
from perdure.rag.ingest.chunking import MAX_CHARACTERS, MAX_TOKENS, Ruler
from perdure.rag.models import converter, engines
from perdure.rag.models.batching import Batcher
from perdure.rag.models.engines import Kind, Vectors
from perdure.spec.app import App
from perdure.spec.errors import Unavailable
from perdure.spec.values import digest
from perdure.store.knowledge.embeddings import Embedding

ENGLISH = ("sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2")
MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
)
# Deeper, and so better at telling short texts apart. It reads too few tokens to serve for search.
ENGLISH_INTENTS = "sentence-transformers/all-MiniLM-L12-v2"
EXPORT_FORMAT = 1
BULK_BATCH = 32

Run = Callable[[Sequence[Any]], Awaitable[Vectors]]


@dataclass
class SearchModel:
    ruler: Ruler
    live: Run
    # For work that no one is waiting on.
    bulk: Run
    prompts: dict[str, str] = field(default_factory=dict)

    async def embed(
        self, texts: Sequence[str], purpose: Literal["query", "document"] = "query", bulk: bool = False
    ) -> Vectors:
        prefix = self.prompts.get(purpose) or ""
        return await (self.bulk if bulk else self.live)([prefix + text[:MAX_CHARACTERS] for text in texts])

    async def relevance(self, query: str, passages: Sequence[str]) -> Vectors:
        """A logit for each passage."""
        return (await self.live([(query[:MAX_CHARACTERS], passage) for passage in passages]))[:, -1]


def _fingerprint(folder: Path) -> str:
    hashes = []
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "/." not in f"/{path.relative_to(folder)}":
            with path.open("rb") as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes)


class SearchModels:
    """Exports a model first, if the cache lacks it. With a `device`, sentence-transformers runs it there instead."""

    def __init__(self, cache: Path, device: str | None = None) -> None:
        self.processes = processes.Processes()
        self._cache = cache
        self._device = device
        self._folders: dict[str, Embedding] = {}
        self._loading: dict[tuple[Kind, Embedding], asyncio.Task[SearchModel]] = {}
        self._closers: list[Callable[[], Awaitable[None]]] = []

    async def locate(self, app: App, home: Path) -> None:
        """Notes which of the app's models are folders, beside app.yaml or at an absolute path."""
        for name in (app.rag.embedding_model, app.rag.rerank_model):
            if name and not app.rag.embedding_base_url and (folder := (home / name).resolve()).is_dir():
                self._folders[name] = Embedding(str(folder), await asyncio.to_thread(_fingerprint, folder))

    def embedding_of(self, app: App) -> Embedding:
        name = app.rag.embedding_model or (ENGLISH if app.is_english else MULTILINGUAL)[0]
        return self._folders.get(name) or Embedding(name, "", app.rag.embedding_base_url, app.rag.embedding_api_key)

    def intent_model_of(self, app: App) -> Embedding:
        return Embedding(ENGLISH_INTENTS) if app.is_english and not app.rag.embedding_model else self.embedding_of(app)

    def reranker_of(self, app: App) -> Embedding | None:
        name = app.rag.rerank_model or (ENGLISH if app.is_english else MULTILINGUAL)[1]
        return None if app.rag.rerank_model is False else self._folders.get(name) or Embedding(name)

    async def get(self, kind: Kind, model: Embedding) -> SearchModel:
        task = self._loading.get((kind, model))
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._loading[kind, model] = asyncio.create_task(self._load(kind, model))
        return task.result() if task.done() else await asyncio.shield(task)

    async def _load(self, kind: Kind, model: Embedding) -> SearchModel:
        if model.base_url:
            from perdure.rag.models.remote import RemoteEmbedder

            remote = RemoteEmbedder(model)
            self._closers.append(remote.close)
            return SearchModel(Ruler(None, MAX_TOKENS), remote, partial(_in_batches, remote))
        if self._device and not converter.has_extra():
            fix = f"Unset it, or {converter.ADD_EXTRA}."
            raise Unavailable("rag_model_unavailable", f"PERDURE_DEVICE needs sentence-transformers. {fix}")
        folder = await self._exported(kind, model)
        details = engines.details_of(folder)
        try:
            if self._device:
                engine = await asyncio.to_thread(engines.on_device, kind, model.name, self._device)
            else:
                engine = await asyncio.to_thread(engines.Onnx, folder, processes.CORES)
            live = Batcher(engine, 64 if kind == "embed" or self._device else 16)
            await live(["warm"] if kind == "embed" else [("warm", "up")])
        except (RuntimeError, AssertionError, OSError) as error:
            raise Unavailable("rag_model_unavailable", f"The model {model.name} could not be run: {error}") from None
        apart = partial(_in_batches, partial(self.processes.run, engines.run_exported, folder, processes.THREADS))
        ruler = Ruler(folder, min(details["max_tokens"] - 1, MAX_TOKENS))
        return SearchModel(ruler, live, live if self._device else apart, details["prompts"] or {})

    async def _exported(self, kind: Kind, model: Embedding) -> Path:
        parts = (kind, model.fingerprint or model.name, EXPORT_FORMAT, *(["tokenizer"] if self._device else []))
        folder = self._cache / "models" / f"{Path(model.name).name}-{digest(*parts)[:8]}"
        convert = partial(converter.convert, self._cache, kind, model.name, not self._device)
        return await build_once(folder, "details.json", convert)

    async def close(self) -> None:
        for task in self._loading.values():
            task.cancel()
        await asyncio.gather(self.processes.close(), *(close() for close in self._closers))


async def _in_batches(run: Run, texts: Sequence[str]) -> Vectors:
    """Keeps only a few batches in the queue, so that other tenants' work takes turns with this."""
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    starts = iter(range(0, len(order), BULK_BATCH))
    done = {}

    async def lane() -> None:
        for start in starts:
            done[start] = await run([texts[row] for row in order[start : start + BULK_BATCH]])

    await asyncio.gather(*(lane() for _ in range(processes.PROCESSES)))
    result: Vectors = np.concatenate([done[start] for start in sorted(done)])[np.argsort(order)]
    return result
