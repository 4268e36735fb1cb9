"""What the first stage of a search finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from perdure.rag.ingest.chunking import with_context
from perdure.rag.models.engines import Vectors
from perdure.rag.search import ranking
from perdure.rag.search.terms import terms
from perdure.store.transaction import AnyRow


@dataclass
class Keywords:
    """How the passages match one list of terms."""

    scores: Vectors
    # The share of the terms that the best hit has.
    coverage: float


@dataclass
class Hits:
    rows: list[AnyRow]
    vectors: Vectors
    # One for each list of terms that the index was asked for.
    keywords: list[Keywords]


@dataclass
class Candidates:
    question: str
    hits: Hits
    cosines: Vectors
    fused: Vectors
    coverage: float
    # Where earlier messages count in `fused`: the scores without them.
    alone: Vectors | None = None
    # What the question leaves unsaid, such as the name that "it" stands for.
    subject: str = ""


def text_of(row: AnyRow) -> str:
    return with_context(row.title, row.heading, row.content)


def keywords_of(
    words: Sequence[str], matched: Sequence[tuple[str, float]], limit: int, rows: Mapping[str, AnyRow]
) -> Keywords:
    """`matched` is the index's answer, best first, and `rows` the passages that may be shown."""
    relative = ranking.relative([score for _, score in matched], len(matched) == limit)
    by_id = {id: score for (id, _), score in zip(matched, relative, strict=True)}
    best = next((rows[id] for id in by_id if id in rows), None)
    coverage = len(set(words) & set(terms(text_of(best)))) / len(set(words)) if best else 0
    scores = np.array([by_id.get(id, 0) for id in rows], np.float32)
    return Keywords(min(1, coverage / ranking.FULL_COVERAGE) * scores, coverage)
