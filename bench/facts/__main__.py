"""How many labelled facts of real files stand whole in one passage, by reader, and the time that a page takes.

python -m bench.facts FOLDER [--markitdown ENVIRONMENT] [--docling ENVIRONMENT] [--release] [--misses]

The folder holds the files, and `facts.jsonl` with each one's `file`, `kind`, `pages` and `facts`. A fact has the
fields of a class in scoring.py. Every reader's text is cut by this checkout's chunker, for the default English model.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.facts.scoring import Fact, is_whole, parse_fact
from perdure.formats.reading import Part
from perdure.rag.ingest.chunking import Ruler, split
from perdure.rag.models.inference import SearchModels
from perdure.runtime.settings import Settings
from perdure.spec.app import App

READERS = Path(__file__).with_name("readers.py")
ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Document:
    path: Path
    kind: str
    pages: int
    facts: list[Fact]


@dataclass(frozen=True)
class System:
    title: str
    reader: str
    python: Path
    variables: dict[str, str]


@dataclass(frozen=True)
class Output:
    parts: list[Part]
    error: str | None
    cpu_seconds: float
    wall_seconds: float


@dataclass(frozen=True)
class Score:
    document: Document
    output: Output
    missed: list[Fact]
    # Those that the reader's whole text lacks too, which no chunker could mend.
    missed_uncut: list[Fact]


def load_documents(folder: Path) -> list[Document]:
    rows = map(json.loads, (folder / "facts.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        Document(
            (folder / row["file"]).resolve(strict=True), row["kind"], row["pages"], [*map(parse_fact, row["facts"])]
        )
        for row in rows
    ]


async def default_ruler() -> Ruler:
    models = SearchModels(Settings().cache_dir)
    embedder = await models.get("embed", models.embedding_of(App(name="bench", language="en")))
    return embedder.ruler


def cpu_seconds(process: psutil.Process) -> float:
    """With that of its children, running or ended, since a reader may work in a process of its own."""
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def read_file(reader: psutil.Popen, path: Path) -> Output:
    cpu_before = cpu_seconds(reader)
    started = time.perf_counter()
    print(path, file=reader.stdin, flush=True)
    line = reader.stdout.readline()
    wall_seconds = time.perf_counter() - started
    if not line:
        sys.exit(f"The reader ended at {path.name}. Is it installed in that environment?")
    answer = json.loads(line)
    parts = [(page, text) for page, text in answer["parts"]]
    return Output(parts, answer["error"], cpu_seconds(reader) - cpu_before, wall_seconds)


def read_all(system: System, documents: list[Document]) -> list[Output]:
    command = [system.python, "-P", READERS, system.reader]
    variables = os.environ | system.variables
    with psutil.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        # One file of each type goes first, untimed, to load libraries and models.
        for path in {document.path.suffix: document.path for document in documents}.values():
            read_file(reader, path)
        outputs = [read_file(reader, document.path) for document in documents]
        reader.communicate()
    return outputs


def score(document: Document, output: Output, ruler: Ruler) -> Score:
    passages = [f"{heading}\n{content}" for _, heading, content in split(document.path.stem, output.parts, ruler)]
    missed = [fact for fact in document.facts if not is_whole(fact, passages)]
    uncut = "\n\n".join(text for _, text in output.parts)
    return Score(document, output, missed, [fact for fact in missed if not is_whole(fact, [uncut])])


def count_facts(scores: list[Score]) -> int:
    return sum(len(score.document.facts) for score in scores)


def facts_whole(scores: list[Score]) -> str:
    whole = count_facts(scores) - sum(len(score.missed) for score in scores)
    return f"{whole} of {count_facts(scores)} ({whole / count_facts(scores):.0%})"


def misses(scores: list[Score]) -> str:
    return f"{sum(len(score.missed) for score in scores)} of {count_facts(scores)}"


def lost_by_cutting(scores: list[Score]) -> str:
    return str(sum(len(score.missed) - len(score.missed_uncut) for score in scores))


def files_unread(scores: list[Score]) -> str:
    return f"{sum(score.output.error is not None for score in scores)} of {len(scores)}"


def time_per_page(scores: list[Score]) -> str:
    read = [score for score in scores if score.output.error is None]
    if not read:
        return "not read"
    pages = sum(score.document.pages for score in read)
    cpu = sum(score.output.cpu_seconds for score in read)
    wall = sum(score.output.wall_seconds for score in read)
    return f"{cpu / pages * 1000:,.0f} ({wall / pages * 1000:,.0f})"


def print_tables(results: dict[str, list[Score]], kinds: list[str]) -> None:
    def print_row(title: str, measure: Callable[[list[Score]], str], kind: str | None = None) -> None:
        chosen = ([score for score in scores if kind in (None, score.document.kind)] for scores in results.values())
        print(f"| {title} | {' | '.join(map(measure, chosen))} |")

    columns = f"{' | '.join(results)} |\n|---|{'---|' * len(results)}"
    print(f"\n| Facts | {columns}")
    print_row("Whole in one passage", facts_whole)
    print_row("Missed", misses)
    for kind in kinds:
        print_row(f"Missed: {kind}", misses, kind)
    print_row("Missed, but whole before cutting", lost_by_cutting)
    print_row("Files refused", files_unread)
    print(f"\n| CPU (wall) ms a page | {columns}")
    for kind in kinds:
        print_row(kind, time_per_page, kind)


def print_misses(title: str, scores: list[Score]) -> None:
    print(f"\n{title}")
    for score in scores:
        name = score.document.path.name
        if score.output.error:
            print(f"  {name}: refused: {' '.join(score.output.error.split())[:200]}")
            continue
        for fact in score.missed:
            print(f"  {name}: {'misread' if fact in score.missed_uncut else 'cut'}: {fact}")


def systems(options: argparse.Namespace) -> Iterator[System]:
    yield System("Perdure", "perdure", Path(sys.executable), {"PYTHONPATH": str(ROOT)})
    if options.release:
        from bench.bill import RELEASE, release

        with release() as variables:
            yield System(f"Perdure at {RELEASE[:7]}", "perdure", Path(sys.executable), variables)
    for peer in ("markitdown", "docling"):
        if environment := getattr(options, peer):
            yield System(peer, peer, environment / "bin" / "python", {})


def main(options: argparse.Namespace) -> None:
    documents = load_documents(options.folder)
    ruler = asyncio.run(default_ruler())
    print(f"{len(documents)} files, {sum(document.pages for document in documents)} pages")
    results = {}
    for system in systems(options):
        outputs = zip(documents, read_all(system, documents), strict=True)
        results[system.title] = [score(document, output, ruler) for document, output in outputs]
        if options.misses:
            print_misses(system.title, results[system.title])
    print_tables(results, list(dict.fromkeys(document.kind for document in documents)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--markitdown", type=Path, metavar="ENVIRONMENT", help="a virtual environment that has it")
    parser.add_argument("--docling", type=Path, metavar="ENVIRONMENT", help="a virtual environment that has it")
    parser.add_argument("--release", action="store_true", help="also score the released readers")
    parser.add_argument("--misses", action="store_true", help="list each fact that was missed")
    main(parser.parse_args())
