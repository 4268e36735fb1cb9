"""How often the semantic cache takes one question for another. Questions with different intents count as different.

python -m bench.answer_cache QUESTIONS [--language en]
"""

import argparse
import asyncio
import random
from pathlib import Path

import numpy as np

from perdure.rag.models.inference import SearchModels
from perdure.rag.search.answers import Question, is_personal
from perdure.runtime.intent_examples import read_examples
from perdure.runtime.settings import Settings
from perdure.spec.app import App


async def main(file, language):
    rows = [(text, intent) for intent, texts in read_examples(file).items() for text in texts if not is_personal(text)]
    random.Random(0).shuffle(rows)
    search_models = SearchModels(Settings().cache_dir)
    embedder = await search_models.get("embed", search_models.embedding_of(App(name="bench", language=language)))
    vectors = await embedder.embed([text for text, _ in rows])
    # All in one setting, which is the worst case: in use, a hit must also have retrieved the same passages.
    questions = [Question("", "", text, vector) for (text, _), vector in zip(rows, vectors, strict=True)]
    print(f"{len(rows)} questions\n| Cosine | Hit rate | False hits among hits |\n|---|---|---|")
    for similarity in (0.88, 0.92, 0.96):
        kept, hits = [], []
        for at, question in enumerate(questions):
            cosines = vectors[kept] @ question.vector
            near = (kept[place] for place in np.argsort(-cosines)[:20])
            hit = next((other for other in near if question.means(questions[other], similarity)), None)
            kept.append(at) if hit is None else hits.append(rows[hit][1] != rows[at][1])
        print(f"| {similarity} | {len(hits) / len(rows):.1%} | {np.mean(hits):.1%} ({sum(hits)} of {len(hits)}) |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="rows of text and intent")
    parser.add_argument("--language", default="multilingual")
    options = parser.parse_args()
    asyncio.run(main(options.questions, options.language))
