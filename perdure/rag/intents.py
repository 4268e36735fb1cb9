"""Intent classifiers, trained from an app's examples."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from perdure.rag.inference import Networks, Vectors, model_names
from perdure.spec.app import OUT_OF_SCOPE
from perdure.spec.values import Json, digest
from perdure.spec.version import Version
from perdure.store.transaction import new_id

log = logging.getLogger(__name__)

TRAINING_FORMAT = 1


@dataclass
class Weights:
    """Logistic regression names the intent. The distance to that intent's examples says if the text is in scope."""

    coefficients: Vectors
    intercepts: Vectors
    examples: Vectors
    labels: np.ndarray
    threshold: Vectors


def train(examples: Vectors, labels: np.ndarray) -> Weights:
    from sklearn.linear_model import LogisticRegression

    classes = int(labels.max()) + 1
    coefficients = np.zeros((classes, examples.shape[1]), np.float32)
    intercepts = np.zeros(classes, np.float32)
    if classes > 1:
        model = LogisticRegression(C=30, class_weight="balanced", max_iter=500).fit(examples, labels)
        # With two classes there is one row, which scores the second against the first.
        coefficients[-len(model.coef_) :], intercepts[-len(model.coef_) :] = model.coef_, model.intercept_
    neighbours = []
    for label in range(classes):
        own = examples[labels == label][:500]
        if len(own) > 1:
            neighbours += list((own @ own.T - 2 * np.eye(len(own))).max(axis=1))
    # New texts lie further from the examples than those do from each other, hence the margin.
    threshold = np.clip(0.85 * np.quantile(neighbours or [0.4], 0.05), 0.3, 0.5)
    return Weights(coefficients, intercepts, examples, labels, np.array(threshold, np.float32))


def predict(weights: Weights, names: Sequence[str], vectors: Vectors, threshold: float | None) -> list[Json]:
    scores = vectors @ weights.coefficients.T + weights.intercepts
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    predictions = []
    for vector, chances in zip(vectors, odds / odds.sum(axis=1, keepdims=True), strict=True):
        best = int(chances.argmax())
        nearness = (weights.examples[weights.labels == best] @ vector).max()
        near = nearness >= (weights.threshold if threshold is None else threshold)
        confidence = chances[best] if near else 1 - max(0, nearness)
        intent = names[best] if near and names[best] != OUT_OF_SCOPE else None
        predictions.append({"intent": intent, "confidence": round(float(confidence), 4)})
    return predictions


class Classifiers:
    def __init__(self, networks: Networks, folder: Path) -> None:
        self._networks = networks
        self._folder = folder
        self._weights: dict[tuple[str, str], Weights] = {}
        self._training = asyncio.Lock()

    async def classify(self, version: Version, name: str, texts: Sequence[str]) -> list[Json]:
        weights = await self.weights(version, name)
        embedder = await self._networks.get("embed", model_names(version.app)[0])
        vectors = await embedder.embed(texts)
        threshold, names = version.app.intents[name].threshold, list(version.examples[name])
        if len(texts) == 1:
            predictions = predict(weights, names, vectors, threshold)
        else:
            predictions = await asyncio.to_thread(predict, weights, names, vectors, threshold)
        blank = {"intent": None, "confidence": 1.0}
        return [found if text.strip() else blank for text, found in zip(texts, predictions, strict=True)]

    async def weights(self, version: Version, name: str) -> Weights:
        if (version.id, name) not in self._weights:
            async with self._training:
                self._weights[version.id, name] = await self._load_or_train(version, name)
        return self._weights[version.id, name]

    async def _load_or_train(self, version: Version, name: str) -> Weights:
        model, examples = model_names(version.app)[0], version.examples[name]
        path = self._folder / f"{digest(model, examples, TRAINING_FORMAT)}.npz"
        if not path.exists():
            embedder = await self._networks.get("embed", model)
            texts = [text for group in examples.values() for text in group]
            log.info("Learning the intents of %s from %d examples", name, len(texts))
            labels = np.repeat(np.arange(len(examples)), [len(group) for group in examples.values()])
            weights = await asyncio.to_thread(train, await embedder.embed(texts), labels)
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"{new_id()}.npz"
            np.savez(draft, **asdict(weights))
            draft.replace(path)
        with np.load(path) as saved:
            return Weights(**saved)
