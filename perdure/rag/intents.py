"""Intent classifiers, trained from an app's examples and kept on disk."""

import asyncio
import logging
import random
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from perdure.rag.classifier import Classifier, train
from perdure.rag.engines import Vectors
from perdure.rag.inference import Network, Networks
from perdure.rag.strangers import STRANGERS
from perdure.spec.app import OUT_OF_SCOPE
from perdure.spec.values import Json, digest
from perdure.spec.version import Version
from perdure.store.transaction import new_id

log = logging.getLogger(__name__)

TRAINING_FORMAT = 2
# Training takes memory by the square of this. Beyond it, the commonest intents are sampled.
MAX_EXAMPLES = 12_000
BATCH = 256

Examples = dict[str, list[str]]


async def learn(embedder: Network, examples: Examples) -> Classifier:
    each = max(map(len, examples.values()))
    while each > 1 and sum(min(each, len(group)) for group in examples.values()) > MAX_EXAMPLES:
        each = each * 9 // 10
    groups = [group if len(group) <= each else random.Random(0).sample(group, each) for group in examples.values()]
    # An intent's name is usually one more example of it.
    groups = [
        g if name == OUT_OF_SCOPE else [*g, name.replace("_", " ")] for name, g in zip(examples, groups, strict=True)
    ]
    texts = [text for group in groups for text in group]
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    vectors = await embedder.embed(texts, bulk=len(texts) > 2000)
    return await asyncio.to_thread(train, texts, vectors, labels, (STRANGERS, await embedder.embed(STRANGERS)))


async def classify(
    embedder: Network,
    classifier: Classifier,
    names: Sequence[str],
    texts: Sequence[str],
    threshold: float | None = None,
) -> list[Json]:
    edge = float(classifier.threshold) if threshold is None else threshold

    def predict(batch: Sequence[str], vectors: Vectors) -> list[Json]:
        found: list[Json] = []
        for text, chances, nearness in zip(batch, *classifier.predict(batch, vectors), strict=True):
            name, near = names[int(chances.argmax())], nearness >= edge and bool(text.strip())
            confidence = chances.max() if near else 1 - max(0, nearness) * bool(text.strip())
            intent = name if near and name != OUT_OF_SCOPE else None
            found.append({"intent": intent, "confidence": round(float(confidence), 4)})
        return found

    if len(texts) == 1:
        return predict(texts, await embedder.embed(texts))
    batches = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]
    return [
        found for batch in batches for found in await asyncio.to_thread(predict, batch, await embedder.embed(batch))
    ]


class Classifiers:
    def __init__(self, networks: Networks, folder: Path) -> None:
        self._networks = networks
        self._folder = folder
        self._by_version: dict[tuple[str, str, str], Classifier] = {}
        self._by_examples: dict[Path, Classifier] = {}
        self._training = asyncio.Lock()

    async def classify(self, version: Version, name: str, texts: Sequence[str]) -> list[Json]:
        threshold = version.app.intents[name].threshold
        return await classify(*await self.prepare(version, name), list(version.examples[name]), texts, threshold)

    async def prepare(self, version: Version, name: str) -> tuple[Network, Classifier]:
        model = self._networks.intent_model_of(version.app)
        embedder, key = await self._networks.get("embed", model), (version.id, name, model.key)
        if key not in self._by_version:
            path = self._folder / f"{digest(model.key, version.examples[name], TRAINING_FORMAT)}.npz"
            async with self._training:
                if path not in self._by_examples:
                    self._by_examples[path] = await self._load_or_train(path, embedder, name, version.examples[name])
            self._by_version[key] = self._by_examples[path]
        return embedder, self._by_version[key]

    async def _load_or_train(self, path: Path, embedder: Network, name: str, examples: Examples) -> Classifier:
        if not path.exists():  # noqa: ASYNC240
            log.info("Learning the intents of %s from %d examples", name, sum(map(len, examples.values())))
            classifier = await learn(embedder, examples)
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"{new_id()}.npz"
            await asyncio.to_thread(np.savez, draft, **asdict(classifier))
            draft.replace(path)
        with np.load(path) as saved:
            return Classifier(**saved)
