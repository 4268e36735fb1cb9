"""Kernel ridge regression on what a text means and how it is spelt.

Its leave-one-out scores come in closed form, so the examples alone calibrate both confidence and scope.
"""

import unicodedata
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from perdure.rag.intents import bare
from perdure.rag.models.engines import Vectors

# The weight of spelling against meaning, and the kernel's sharpness. The examples choose: spelling helps where the
# model knows the language less.
SETTINGS = ((0.07, 2.5), (0.5, 1.5))
TRIAL_EXAMPLES = 2500
RIDGE = 0.05
# Corrected texts lie on the borders between intents, so each is believed less.
CORRECTED_RIDGE = 0.5
BUCKETS = 1 << 18
WIDTH = 2048
MAX_CHARACTERS = 1000
# The shares of rightly classified examples that may be lost: for being far from all the others, and for a low score.
LOST_AS_FAR = 1 / 400
LOST_AS_WEAK = 1 / 50
# Examples that are much alike score higher than real messages will, so no more than this is ever asked of a text.
MAX_LEAST_SCORE = 0.3


def _grams(text: str) -> np.ndarray:
    words = [f" {word} " for word in unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold().split()]
    grams = {word[at : at + size] for word in words for size in (1, 2, 3, 4) for at in range(len(word) - size + 1)}
    # Two Chinese characters are already a word, so longer runs would only add noise.
    kept = (gram for gram in grams if len(gram) < 3 or max(gram) < "\u2e80")
    return np.array([zlib.crc32(gram.encode()) % BUCKETS for gram in kept], np.int64)


def _spelling(grams: np.ndarray, rarity: Vectors) -> Vectors:
    """Character n-grams, weighted by rarity and hashed with signs into a unit vector."""
    vector = np.bincount(grams % WIDTH, rarity[grams] * (grams // WIDTH % 2 * 2 - 1), WIDTH).astype(np.float32)
    unit: Vectors = vector / max(float(np.linalg.norm(vector)), 1e-9)
    return unit


def _kernel(likeness: Vectors, sharpness: float) -> Vectors:
    """In place, since the matrix may be large."""
    likeness -= 1
    likeness *= sharpness
    return np.exp(likeness, out=likeness)


def _nearness(likeness: Vectors) -> Vectors:
    """Of each row's three nearest examples."""
    nearest: Vectors = np.partition(likeness, -min(3, likeness.shape[1]))[:, -3:]
    result: Vectors = (nearest.max(axis=1) + nearest.mean(axis=1)) / 2
    return result


def _chances(scores: Vectors, steepness: float) -> Vectors:
    odds = np.exp((scores - scores.max(axis=1, keepdims=True)) * steepness)
    chances: Vectors = odds / odds.sum(axis=1, keepdims=True)
    return chances


def _least_score(scores: Vectors) -> float:
    """What all but `LOST_AS_WEAK` of new texts should reach. Too few scores cannot show that, and it sinks toward 0."""
    ranked = np.concatenate([[0], np.sort(scores)])
    least = np.interp(LOST_AS_WEAK * len(ranked), np.arange(len(ranked)), ranked)
    return min(float(least), MAX_LEAST_SCORE)


@dataclass(frozen=True)
class Prediction:
    label: int
    chance: float
    # How near the text is to the examples, of whatever intent.
    nearness: float
    # About 1 for an example of the label. Unlike the chance, it stays low when the other labels merely fit worse.
    score: float


@dataclass
class Classifier:
    # Both have a column for each example.
    meanings: Vectors
    spellings: Vectors
    rarity: Vectors
    weights: Vectors
    spelling_weight: Vectors
    sharpness: Vectors
    steepness: Vectors
    # A text is in scope if its nearness reaches the first, and its score the second.
    threshold: Vectors
    least_score: Vectors
    # For each label, which of `bare.KINDS` its examples include.
    bare_kinds: np.ndarray

    def accounts_for(self, text: str, label: int) -> bool:
        """A bare "yes" is near some intent by chance, so it needs one whose examples include such an answer."""
        kinds = bare.kinds_of(text)
        return not bare.is_bare(kinds) or any(self.bare_kinds[label, bare.KINDS.index(kind)] for kind in kinds)

    def predict(self, texts: Sequence[str], vectors: Vectors) -> list[Prediction]:
        spelt = np.stack([_spelling(_grams(text), self.rarity) for text in texts])
        used = spelt.any(axis=0)  # One text has few n-grams, so most rows need not be read.
        likeness = (1 - self.spelling_weight) * vectors @ self.meanings
        likeness += self.spelling_weight * spelt[:, used] @ self.spellings[used]
        nearness = _nearness(likeness)
        scores = _kernel(likeness, float(self.sharpness)) @ self.weights
        chances = _chances(scores, float(self.steepness))
        return [
            Prediction(int(row.argmax()), float(chance.max()), float(near), float(row.max()))
            for row, chance, near in zip(scores, chances, nearness, strict=True)
        ]


def _inverse_cholesky(matrix: Vectors) -> Vectors:
    """The inverse of the lower Cholesky factor, in place. By halves, since NumPy's own works on copies in float64."""
    if len(matrix) <= 128:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix.astype(np.float64))))
        return matrix
    half = len(matrix) // 2
    first = _inverse_cholesky(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    matrix[half:, half:] -= below @ below.T
    second = _inverse_cholesky(matrix[half:, half:])
    matrix[half:, :half] = -second @ (below @ first)
    matrix[:half, half:] = 0
    return matrix


class _Fit:
    """The weights, and how each example fares when it is left out."""

    def __init__(
        self, vectors: Vectors, spellings: Vectors, labels: np.ndarray, ridges: Vectors, setting: tuple[float, float]
    ) -> None:
        spelling_weight, sharpness = setting
        features = np.hstack([vectors * (1 - spelling_weight) ** 0.5, spellings * spelling_weight**0.5])
        likeness = features @ features.T
        np.fill_diagonal(likeness, -1)
        self.nearness = np.concatenate([_nearness(likeness[at : at + 500]) for at in range(0, len(labels), 500)])
        np.fill_diagonal(kernel := _kernel(likeness, sharpness), 1 + ridges)
        targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        inverse = _inverse_cholesky(kernel)
        self.weights = inverse.T @ (inverse @ targets)
        scores = targets - self.weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]
        self.best_scores = scores.max(axis=1)
        self.right = scores.argmax(axis=1) == labels
        self.surprise, self.steepness = min(
            (-np.log(_chances(scores, steepness)[targets > 0] + 1e-9).mean(), steepness) for steepness in range(4, 21)
        )


def _bare_kinds(texts: Sequence[str], labels: np.ndarray) -> np.ndarray:
    found = np.zeros((labels.max() + 1, len(bare.KINDS)), bool)
    for text, label in zip(texts, labels, strict=True):
        kinds = bare.kinds_of(text)
        found[label] |= [kind in kinds for kind in bare.KINDS]
    return found


def train(
    texts: Sequence[str],
    vectors: Vectors,
    labels: np.ndarray,
    unrelated: tuple[Sequence[str], Vectors],
    corrected: Container[str],
    rejected_label: int | None = None,
) -> Classifier:
    """`rejected_label` is that of the examples which show what is out of scope."""
    grams = [_grams(text) for text in texts]
    seen = np.bincount(np.concatenate(grams), minlength=BUCKETS)
    rarity = (np.log((1 + len(texts)) / (1 + seen)) + 1).astype(np.float32)
    spellings = np.stack([_spelling(found, rarity) for found in grams])
    some = slice(None, None, -(-len(texts) // TRIAL_EXAMPLES))
    ridges = np.array([CORRECTED_RIDGE if text in corrected else RIDGE for text in texts], np.float32)
    trial = vectors[some], spellings[some], labels[some], ridges[some]
    setting = min(SETTINGS, key=lambda setting: _Fit(*trial, setting).surprise)
    fit = _Fit(vectors, spellings, labels, ridges, setting)
    columns = np.ascontiguousarray(vectors.T), np.ascontiguousarray(spellings.T)
    served = fit.right & (labels != rejected_label)
    least_score = _least_score(fit.best_scores[served])
    spelling_weight, sharpness = setting
    classifier = Classifier(
        *columns,
        rarity,
        fit.weights,
        spelling_weight=np.asarray(spelling_weight, np.float32),
        sharpness=np.asarray(sharpness, np.float32),
        steepness=np.asarray(fit.steepness, np.float32),
        threshold=np.zeros((), np.float32),
        least_score=np.asarray(least_score, np.float32),
        bare_kinds=_bare_kinds(texts, labels),
    )

    near = fit.nearness[fit.right]
    outer = np.quantile([found.nearness for found in classifier.predict(*unrelated)], 0.75)
    inner = np.quantile(near, LOST_AS_FAR) if len(near) >= 4 else outer + 0.3
    # The edge lies halfway to the unrelated. Where the two overlap, and there are enough examples, those win.
    classifier.threshold[()] = min((outer + inner) / 2, inner if len(near) > 100 else 1)
    return classifier
