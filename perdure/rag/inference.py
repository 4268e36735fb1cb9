"""Embedding and reranking on ONNX Runtime, off the event loop."""

import asyncio
import json
import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import AsyncFileLock
from numpy.typing import NDArray

from perdure.spec.app import App
from perdure.spec.errors import Unavailable
from perdure.spec.values import digest

log = logging.getLogger(__name__)

Vectors = NDArray[np.float32]
Kind = Literal["embed", "rerank"]

ENGLISH = ("sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2")
MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
)
EXPORT_FORMAT = 1
BATCH_TOKENS = 1024
# No model reads further, and tokenizing the rest of a huge text would only waste time.
MAX_CHARACTERS = 4000


def model_names(app: App) -> tuple[str, str | None]:
    embedder, reranker = ENGLISH if app.language.lower().partition("-")[0] == "en" else MULTILINGUAL
    return (
        app.rag.embedding_model or embedder,
        None if app.rag.rerank_model is False else app.rag.rerank_model or reranker,
    )


class Network:
    """One exported model."""

    def __init__(self, name: str, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        details = json.loads((folder / "details.json").read_text())
        self.name = name
        self.max_tokens: int = details["max_tokens"]
        self._pad_id: int = details["pad_id"]
        self._prompts: dict[str, str] = details["prompts"] or {}
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.max_tokens)
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, on cores that the server needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

    def count_tokens(self, text: str) -> int:
        """Exact up to what the model reads; past that it only says "more"."""
        return len(self._tokenizer.encode(text[:MAX_CHARACTERS])) + len(text) // MAX_CHARACTERS * self.max_tokens

    async def embed(self, texts: Sequence[str], purpose: Literal["query", "document"] = "query") -> Vectors:
        prefix = self._prompts.get(purpose) or ""
        return await asyncio.to_thread(self._run, [prefix + text[:MAX_CHARACTERS] for text in texts])

    async def relevance(self, query: str, passages: Sequence[str]) -> Vectors:
        """A logit for each passage."""
        scores = await asyncio.to_thread(self._run, [(query[:MAX_CHARACTERS], passage) for passage in passages])
        return scores[:, -1]

    def _run(self, inputs: list[str] | list[tuple[str, str]]) -> Vectors:
        """Batches inputs of like length together, so that little time goes on padding."""
        encodings = self._tokenizer.encode_batch_fast(inputs)
        order = sorted(range(len(inputs)), key=lambda row: -len(encodings[row]))
        outputs, start = [], 0
        while start < len(order):
            width = len(encodings[order[start]])
            batch = [encodings[row] for row in order[start : start + max(1, BATCH_TOKENS // width)]]
            for encoding in batch:
                encoding.pad(width, pad_id=self._pad_id)
            fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
            feed = {name: np.array([getattr(e, fields[name]) for e in batch], np.int64) for name in self._inputs}
            outputs.append(self._session.run(None, feed)[0])
            start += len(batch)
        result: Vectors = np.concatenate(outputs)[np.argsort(order)]
        return result


class Networks:
    """Loads each model once, exporting it first if the cache lacks it."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache / "models"
        self._loading: dict[tuple[Kind, str], asyncio.Task[Network]] = {}

    async def get(self, kind: Kind, name: str) -> Network:
        task = self._loading.get((kind, name))
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._loading[kind, name] = asyncio.create_task(self._load(kind, name))
        return await asyncio.shield(task)

    async def _load(self, kind: Kind, name: str) -> Network:
        folder = self._cache / f"{Path(name).name}-{digest(kind, name, EXPORT_FORMAT)[:8]}"
        if not folder.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            async with AsyncFileLock(f"{folder}.lock"):
                if not folder.exists():
                    await _export(kind, name, folder)
        return await asyncio.to_thread(Network, name, folder)

    def close(self) -> None:
        for task in self._loading.values():
            task.cancel()


async def _export(kind: Kind, name: str, folder: Path) -> None:
    log.info("Downloading and converting %s (once)", name)
    draft = Path(f"{folder}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()  # noqa: ASYNC240
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "perdure.rag.export", kind, name, draft, stdout=pipe, stderr=pipe
    )
    try:
        _, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines() or ["it was killed"]
        cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
        raise Unavailable("rag_model_unavailable", f"The model {name} could not be loaded: {cause}")
    draft.rename(folder)  # noqa: ASYNC240
