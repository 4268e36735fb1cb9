"""Chinese questions against English abstracts, in a corpus that also holds Chinese documents on other subjects.

python -m bench.cross_language SCIFACT CMRC

A model wrote the questions from the titles of 40 random SciFact abstracts, so they are model-labelled.
"""

import asyncio
import sys
from pathlib import Path

from bench.search import sample
from perdure.evaluation.data import read_rows
from perdure.evaluation.retrieval import Judged, evaluate, read_set
from perdure.runtime.settings import Settings
from perdure.spec.app import App

if __name__ == "__main__":
    english, chinese = (read_set(Path(name)).documents for name in sys.argv[1:3])
    rows = read_rows(Path(__file__).with_name("chinese_questions.jsonl"), ("text", "document"))
    documents, queries = sample(Judged(english, [(row["text"], {row["document"]: 1}) for row in rows]), 400, 40)
    for name, corpus in {"English only": documents, "Mixed": documents + chinese[:200]}.items():
        print(
            name, asyncio.run(evaluate(Judged(corpus, queries), App(name="bench"), Path(), Settings(), lambda *_: None))
        )
