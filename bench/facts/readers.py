"""One reader, as a script for any environment's Python. It answers each path on its input with a line of JSON."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

Reader = Callable[[Path], list[tuple[int | None, str]]]


def perdure() -> Reader:
    from perdure.formats.documents import read_document

    return lambda path: read_document(path.name, path.read_bytes()).parts


def markitdown() -> Reader:
    from markitdown import MarkItDown

    converter = MarkItDown()
    return lambda path: [(None, converter.convert(path).markdown)]


def docling() -> Reader:
    from docling.document_converter import DocumentConverter

    converter = DocumentConverter()
    return lambda path: [(None, converter.convert(path).document.export_to_markdown())]


def serve(make_reader: Callable[[], Reader]) -> None:
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Whatever a library prints must stay out of the answers.
        read = make_reader()
        for line in sys.stdin:
            try:
                answer = {"parts": read(Path(line.rstrip("\n"))), "error": None}
            except Exception as error:  # A refused file is a result: all its facts are missed.
                answer = {"parts": [], "error": f"{type(error).__name__}: {error}"}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve({"perdure": perdure, "markitdown": markitdown, "docling": docling}[sys.argv[1]])
