"""Intent classifiers, trained from an app's examples and kept on disk."""

import asyncio
import logging
import random
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from perdure.forms.typos import Speller
from perdure.rag.intents.classifier import Classifier, Prediction, train
from perdure.rag.intents.out_of_scope import UNRELATED_TEXTS
from perdure.rag.intents.requests import wording_of
from perdure.rag.models.engines import Vectors
from perdure.rag.models.inference import SearchModel, SearchModels
from perdure.spec.app import OUT_OF_SCOPE
from perdure.spec.values import Json, digest
from perdure.spec.version import Version
from perdure.store.database import Database
from perdure.store.memory import corrections
from perdure.store.transaction import new_id

log = logging.getLogger(__name__)

TRAINING_FORMAT = 5
# Training takes memory by the square of this. Beyond it, the commonest intents are sampled.
MAX_EXAMPLES = 12_000
BATCH = 256
LOADED = 200
TAUGHT = "taught-"

Examples = dict[str, list[str]]


async def learn(embedder: SearchModel, examples: Examples, corrected: Container[str] = ()) -> Classifier:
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
    unrelated = (UNRELATED_TEXTS, await embedder.embed(UNRELATED_TEXTS))
    rejected_label = list(examples).index(OUT_OF_SCOPE) if OUT_OF_SCOPE in examples else None
    return await asyncio.to_thread(train, texts, vectors, labels, unrelated, corrected, rejected_label)


def _is_in_scope(classifier: Classifier, text: str, found: Prediction, threshold: float | None) -> bool:
    """An app's own threshold is on nearness, and replaces all that the classifier would choose."""
    if threshold is not None:
        return found.nearness >= threshold
    is_near = found.nearness >= float(classifier.threshold)
    return is_near and found.score >= float(classifier.least_score) and classifier.accounts_for(text, found.label)


async def classify(
    embedder: SearchModel,
    classifier: Classifier,
    names: Sequence[str],
    texts: Sequence[str],
    threshold: float | None = None,
) -> list[Json]:
    def verdict(text: str, found: Prediction) -> Json:
        if not text.strip():
            return {"intent": None, "confidence": 1.0}
        name = names[found.label]
        if _is_in_scope(classifier, text, found, threshold):
            return {"intent": None if name == OUT_OF_SCOPE else name, "confidence": round(found.chance, 4)}
        return {"intent": None, "confidence": round(1 - max(0.0, found.nearness), 4)}

    def predict(batch: Sequence[str], vectors: Vectors) -> list[Json]:
        return [verdict(text, found) for text, found in zip(batch, classifier.predict(batch, vectors), strict=True)]

    if len(texts) == 1:
        return predict(texts, await embedder.embed(texts))
    batches = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]
    return [
        found for batch in batches for found in await asyncio.to_thread(predict, batch, await embedder.embed(batch))
    ]


def taught(examples: Examples, lessons: Iterable[tuple[str, str | None]]) -> tuple[Examples, list[str]]:
    """A corrected text becomes an example of the right intent, and of no other. Also lists those texts."""
    latest = {" ".join(text.split()): intent or OUT_OF_SCOPE for text, intent in lessons}
    latest = {text: intent for text, intent in latest.items() if intent in examples or intent == OUT_OF_SCOPE}
    merged = {intent: [text for text in texts if text not in latest] for intent, texts in examples.items()}
    for text, intent in latest.items():
        merged.setdefault(intent, []).append(text)
    return {intent: texts for intent, texts in merged.items() if texts or intent != OUT_OF_SCOPE}, list(latest)


class Lexicon:
    """How the examples are spelt and worded."""

    def __init__(self, examples: Examples) -> None:
        self.speller = Speller((text for texts in examples.values() for text in texts), by_ear=True)
        self.wordings = {intent: set(map(wording_of, texts)) for intent, texts in examples.items()}
        self.words = {intent: set().union(*wordings) for intent, wordings in self.wordings.items()}


class Classifiers:
    def __init__(self, db: Database, search_models: SearchModels, folder: Path) -> None:
        self._db = db
        self._search_models = search_models
        self._folder = folder
        self._by_version: LRUCache[tuple[str, str, str], tuple[Classifier, list[str]]] = LRUCache(LOADED)
        self._by_examples: LRUCache[Path, Classifier] = LRUCache(LOADED)
        self._lexicons: LRUCache[tuple[str, str], Lexicon] = LRUCache(LOADED)
        self._training = asyncio.Lock()

    async def classify(self, version: Version, name: str, texts: Sequence[str], typos: bool = False) -> list[Json]:
        if typos:
            speller = (await self.lexicon(version, name)).speller
            texts = [speller.corrected(text) for text in texts]
        return await classify(*await self.prepare(version, name), texts, version.app.intents[name].threshold)

    async def lexicon(self, version: Version, name: str) -> Lexicon:
        """Of the app's own examples, without those that corrections have taught."""
        key = (version.id, name)
        if key not in self._lexicons:
            self._lexicons[key] = await asyncio.to_thread(Lexicon, version.examples[name])
        return self._lexicons[key]

    async def prepare_all(self, version: Version) -> None:
        for name in version.examples:
            await self.prepare(version, name)

    async def prepare(self, version: Version, name: str) -> tuple[SearchModel, Classifier, list[str]]:
        model = self._search_models.intent_model_of(version.app)
        embedder = await self._search_models.get("embed", model)
        key = (version.id, name, model.key)
        if key not in self._by_version:
            lessons = await self._db.read_bulk(corrections.with_ids, version.lessons.get(name, []))
            examples, corrected = taught(version.examples[name], ((lesson.input, lesson.right) for lesson in lessons))
            path = (
                self._folder
                / f"{TAUGHT if lessons else ''}{digest(model.key, examples, corrected, TRAINING_FORMAT)}.npz"
            )
            async with self._training:
                if path not in self._by_examples:
                    self._by_examples[path] = await self._load_or_train(path, embedder, name, examples, set(corrected))
            self._by_version[key] = self._by_examples[path], list(examples)
        return embedder, *self._by_version[key]

    def forget_lessons(self) -> None:
        """A classifier holds its examples' vectors, so after an erasure those that were taught are learnt again."""
        self._by_version.clear()
        self._by_examples.clear()
        for path in self._folder.glob(f"{TAUGHT}*"):
            path.unlink(missing_ok=True)

    async def _load_or_train(
        self, path: Path, embedder: SearchModel, name: str, examples: Examples, corrected: set[str]
    ) -> Classifier:
        if not path.exists():  # noqa: ASYNC240
            log.info("Learning the intents of %s from %d examples", name, sum(map(len, examples.values())))
            classifier = await learn(embedder, examples, corrected)
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"{new_id()}.npz"
            await asyncio.to_thread(np.savez, draft, **asdict(classifier))
            draft.replace(path)
        with np.load(path) as saved:
            return Classifier(**saved)
