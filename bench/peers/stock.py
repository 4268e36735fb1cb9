"""Intent and search as sentence-transformers' own docs give them: fp32, and 30 candidates reranked."""

import time

from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.linear_model import LogisticRegression

from perdure.rag.models.inference import ENGLISH, MULTILINGUAL
from perdure.runtime.intent_examples import read_examples

CANDIDATES = 30


class Stock:
    def __init__(self, language, texts):
        names = ENGLISH if language == "en" else MULTILINGUAL
        self.embedder, self.reranker = SentenceTransformer(names[0], device="cpu"), CrossEncoder(names[1], device="cpu")
        self.embed(["warm"]), self.reranker.predict([("warm", "up")])
        started = time.perf_counter()
        self.texts, self.vectors = texts, self.embed(texts)
        self.seconds = time.perf_counter() - started

    @classmethod
    def of_app(cls, folder):
        stock = cls("en", [path.read_text() for path in sorted((folder / "knowledge").iterdir())])
        texts, intents = zip(
            *((t, i) for i, texts in read_examples(folder / "intents.jsonl").items() for t in texts), strict=True
        )
        stock.classifier = LogisticRegression(C=20, max_iter=1000).fit(stock.embed(list(texts)), intents)
        return stock

    def embed(self, texts):
        return self.embedder.encode(texts, normalize_embeddings=True)

    def intent(self, text):
        return str(self.classifier.predict(self.embed([text]))[0])

    def search(self, text):
        near = (-self.vectors @ self.embed(text)).argsort()[:CANDIDATES]
        return near[(-self.reranker.predict([(text, self.texts[at]) for at in near])).argsort()]
