"""How many ordinary requests a classifier rejects when whole scenarios are left out of its examples.

python -m bench.out_of_scope SET [--language en] [--scenarios 5] [--shots 10] [--draws 10] [--seed 0] [--whole-names]

SET holds train.jsonl and test.jsonl. An intent's scenario is the first word of its name, as in HWU64.
"""

import argparse
import asyncio
import random
from pathlib import Path
from statistics import fmean

from bench.learning import remembering
from perdure.evaluation.intents import draw
from perdure.rag.intents.classifiers import Examples, classify, learn
from perdure.rag.models.inference import SearchModel, SearchModels
from perdure.runtime.intent_examples import read_examples
from perdure.runtime.settings import Settings
from perdure.spec.app import App


async def measure(embedder: SearchModel, examples: Examples, test: Examples) -> dict[str, float]:
    texts = [text for group in test.values() for text in group]
    truth = [name for name, group in test.items() for _ in group]
    classifier = await learn(embedder, examples)
    said = await classify(embedder, classifier, list(examples), texts)
    forced = await classify(embedder, classifier, list(examples), texts, threshold=-1)
    rows = [(name, one["intent"], other["intent"]) for name, one, other in zip(truth, said, forced, strict=True)]
    return {
        "left out, rejected": fmean(intent is None for name, intent, _ in rows if name not in examples),
        "right answers lost": fmean(intent is None for name, intent, best in rows if best == name),
        "accuracy": fmean(intent == name for name, intent, _ in rows if name in examples),
    }


async def main(options: argparse.Namespace) -> None:
    train = read_examples(options.set / "train.jsonl")
    test = read_examples(options.set / "test.jsonl")
    scenario_of = {name: name if options.whole_names else name.partition("_")[0] for name in train}
    models = SearchModels(Settings().cache_dir)
    try:
        app = App(name="bench", language=options.language)
        embedder = remembering(await models.get("embed", models.intent_model_of(app)))
        rows = []
        for seed in range(options.seed, options.seed + options.draws):
            left_out = random.Random(seed).sample(sorted(set(scenario_of.values())), options.scenarios)
            served = {name: texts for name, texts in train.items() if scenario_of[name] not in left_out}
            rows.append(await measure(embedder, draw(served, options.shots, seed), test))
    finally:
        await models.close()
    for name in rows[0]:
        shares = [row[name] for row in rows]
        print(f"{name}: mean {fmean(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--language", default="multilingual")
    parser.add_argument("--scenarios", type=int, default=5, help="how many to leave out")
    parser.add_argument("--shots", type=int, default=10)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--whole-names", action="store_true", help="each intent is a scenario of its own")
    asyncio.run(main(parser.parse_args()))
