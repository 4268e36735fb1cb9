"""An intent classifier, on texts that it did not learn from."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median

from perdure.evaluation.retrieval import averaged
from perdure.rag.intents.classifiers import Examples, classify, learn
from perdure.rag.models.inference import SearchModel
from perdure.spec.app import OUT_OF_SCOPE
from perdure.spec.values import Json

TIMED = 200
CONFUSIONS = 10


def draw(examples: Examples, shots: int, seed: int) -> Examples:
    chance = random.Random(seed)
    return {name: chance.sample(texts, min(shots, len(texts))) for name, texts in examples.items()}


async def evaluate(embedder: SearchModel, draws: Sequence[Examples], test: Examples, threshold: float | None) -> Json:
    """The mean over the draws. A test text whose intent is `out_of_scope`, or was not learnt, should be rejected."""
    known = draws[0].keys() - {OUT_OF_SCOPE}
    texts = [text for group in test.values() for text in group]
    truth = [name if name in known else None for name, group in test.items() for _ in group]
    rows = []
    confusions = Counter[str]()
    for examples in draws:
        classifier = await learn(embedder, examples)
        names = list(examples)
        said = [found["intent"] for found in await classify(embedder, classifier, names, texts, threshold)]
        pairs = list(zip(truth, said, strict=True))
        confusions.update(f"{a or OUT_OF_SCOPE} -> {b or OUT_OF_SCOPE}" for a, b in pairs if a != b)
        shares = {
            "accuracy": [a == b for a, b in pairs if a],
            "wrongly_rejected": [b is None for a, b in pairs if a],
            "out_of_scope_recall": [b is None for a, b in pairs if not a],
        }
        times = []
        for text in texts[:: max(1, len(texts) // TIMED)]:
            started = time.perf_counter()
            await classify(embedder, classifier, names, [text], threshold)
            times.append((time.perf_counter() - started) * 1000)
        rows.append({name: fmean(found) for name, found in shares.items() if found} | {"median_ms": median(times)})
    commonest = {pair: round(count / len(draws), 1) for pair, count in confusions.most_common(CONFUSIONS)}
    return {"texts": len(texts), "draws": len(draws), **averaged(rows), "confusions": commonest}
