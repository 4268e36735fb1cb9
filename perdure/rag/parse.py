"""From a file's bytes to its text."""

from pathlib import PurePosixPath

from charset_normalizer import from_bytes

from perdure.spec.errors import Fault

SUFFIXES = (".md", ".markdown", ".txt", ".text", "")


def decode_text(data: bytes) -> str:
    match = from_bytes(data).best()
    if match is None:
        raise Fault("unreadable_document", "The file is not text in any known encoding.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_document(filename: str, data: bytes) -> str:
    suffix = PurePosixPath(filename).suffix.lower()
    if suffix not in SUFFIXES:
        raise Fault("unsupported_format", f"Files of type {suffix} cannot be indexed. Use Markdown or plain text.")
    return decode_text(data)
