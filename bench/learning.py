"""How test error falls as a classifier's mistakes on a stream of training texts are corrected.

python -m bench.learning TRAIN TEST [--language en] [--plot FILE.svg]

It begins from five examples of each intent, and learns again after each batch, as it would from an approved proposal.
"""

import argparse
import asyncio
import random
from pathlib import Path

import numpy as np

from perdure.rag.intents.classifiers import classify, learn, taught
from perdure.rag.models.inference import SearchModel, SearchModels
from perdure.runtime.intent_examples import read_examples
from perdure.runtime.settings import Settings
from perdure.spec.app import App

SHOTS, BATCH = 5, 500


def remembering(embedder):
    """The same texts are embedded round after round."""
    known = {}

    async def run(texts):
        if new := list(set(texts) - known.keys()):
            known.update(zip(new, await embedder.live(new), strict=True))
        return np.stack([known[text] for text in texts])

    return SearchModel(embedder.ruler, run, run, embedder.prompts)


async def curve(embedder, train, test, seed, passes):
    chance = random.Random(seed)
    shuffled = {intent: chance.sample(texts, len(texts)) for intent, texts in train.items()}
    examples = {intent: texts[:SHOTS] for intent, texts in shuffled.items()}
    stream = [(text, intent) for intent, texts in shuffled.items() for text in texts[SHOTS:]]
    chance.shuffle(stream)
    batches = [stream[start : start + BATCH] for start in range(0, len(stream), BATCH)]
    batches += [stream[start::4] for _ in range(passes - 1) for start in range(4)]
    lessons, points = [], []
    for number, batch in enumerate([*batches, []]):
        known, corrected = taught(examples, lessons)
        classifier = await learn(embedder, known, set(corrected))

        async def mistakes(rows, classifier=classifier, known=known):
            found = await classify(embedder, classifier, list(known), [text for text, _ in rows])
            return [row for row, given in zip(rows, found, strict=True) if given["intent"] != row[1]]

        if number < 4 or number % 4 == 0 or not batch:
            points.append((len(lessons), len(await mistakes(test)) / len(test)))
        lessons += await mistakes(batch)
    return points


def plot(points):
    right, top = max(x for x, _ in points), max(y for _, y in points) * 1.1

    def place(x, y):
        return 50 + 420 * x / right, 210 - 195 * y / top

    marks = [
        f'<text x="44" y="{place(0, y / 100)[1] + 4:.0f}" text-anchor="end">{y}%</text>'
        for y in range(0, int(top * 100) + 1, 5)
    ]
    marks += [
        f'<text x="{place(x, 0)[0]:.0f}" y="226" text-anchor="middle">{x}</text>' for x in range(0, int(right), 200)
    ]
    line = " ".join("{:.0f},{:.0f}".format(*place(*point)) for point in points)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="490" height="250" font-family="sans-serif" font-size="12">'
        f'<rect width="490" height="250" fill="#fff"/><path d="M50 15V210H470" fill="none" stroke="#888"/>'
        f'{"".join(marks)}<polyline points="{line}" fill="none" stroke="#4f46e5" stroke-width="2"/>'
        '<text x="260" y="244" text-anchor="middle">Corrections</text><text x="60" y="22">Test error</text></svg>\n'
    )


async def main(options):
    search_models = SearchModels(Settings().cache_dir)
    embedder = remembering(
        await search_models.get("embed", search_models.intent_model_of(App(name="b", language=options.language)))
    )
    train, test = (
        read_examples(options.train),
        [(t, i) for i, texts in read_examples(options.test).items() for t in texts],
    )
    points = np.mean(
        [await curve(embedder, train, test, seed, options.passes) for seed in range(options.draws)], axis=0
    )
    print(*(f"{count:.0f} corrections: {error:.2%}" for count, error in points), sep="\n")
    print(f"The error fell by {1 - points[-1][1] / points[0][1]:.1%}.")
    if options.plot:
        options.plot.write_text(plot(points))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--language", default="multilingual")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--passes", type=int, default=3, help="how often the stream is gone through")
    parser.add_argument("--plot", type=Path)
    asyncio.run(main(parser.parse_args()))
