"""How meaning, keywords and the reranker's opinion add up to one order. Both indexes share it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perdure.rag.models.engines import Vectors
from perdure.rag.models.inference import ENGLISH, MULTILINGUAL

# Against 1 for the best keyword hit. The multilingual embedder learnt from paraphrases, and is weaker at search.
COSINE_WEIGHT = 4 / 3
_COSINE_WEIGHTS = {MULTILINGUAL[0]: 0.9}
RERANKED = 10
# The nearest by meaning are always reranked, since a text in another language has no keywords to lift it.
NEAREST_RERANKED = 2
# Keywords count in full once the best hit has this share of the query's terms.
FULL_COVERAGE = 0.3


@dataclass(frozen=True)
class Trust:
    """How far a reranker is believed."""

    logit_weight: float
    # If every passage is under both of these, and lacks some of the query's terms, nothing is relevant.
    least_logit: float
    least_cosine: float


# Outside web questions, the English reranker is less reliable than the first stage, so it only settles close calls.
_TRUST = {ENGLISH[1]: Trust(0.015, -8, 0.22), MULTILINGUAL[1]: Trust(0.15, -2, 0.27)}


def trust_in(reranker: str | None) -> Trust:
    return _TRUST.get(reranker or "", Trust(0.1, -5, 0.22))


def fuse(embedder: str, cosines: Vectors, keyword_scores: Vectors, coverage: float) -> Vectors:
    """`keyword_scores` is BM25 above the weakest hit that was cut off, as a share of the best."""
    fused: Vectors = (
        _COSINE_WEIGHTS.get(embedder, COSINE_WEIGHT) * cosines + min(1, coverage / FULL_COVERAGE) * keyword_scores
    )
    return fused


def relative(scores: Sequence[float], cut_off: bool) -> list[float]:
    floor = scores[-1] if cut_off else 0
    return [(score - floor) / max(scores[0], 1e-9) for score in scores]


def shortlist(fused: Vectors, cosines: Vectors) -> list[int]:
    ranked = [*np.argsort(-cosines)[:NEAREST_RERANKED], *np.argsort(-fused)]
    return list(dict.fromkeys(map(int, ranked)))[:RERANKED]


def sigmoid(values: Vectors) -> Vectors:
    result: Vectors = 1 / (1 + np.exp(-values))
    return result
