"""The documents in a folder."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

MAX_FILE_BYTES = 24_900_000  # With its form fields, it still fits one upload.
BATCH_FILES = 64
BATCH_BYTES = 4_000_000
_LITTER = ("thumbs.db", "desktop.ini")


def visible_files(folder: Path) -> list[Path]:
    """Hidden files, and those that editors and file managers leave behind, are not documents."""
    found = (path for path in sorted(folder.rglob("*")) if "/." not in f"/{path.relative_to(folder).as_posix()}")
    return [p for p in found if p.is_file() and "~" not in (p.name[0], p.name[-1]) and p.name.lower() not in _LITTER]


def in_batches(files: Iterable[Path], refuse: Callable[[Path, str], object]) -> Iterator[dict[Path, bytes]]:
    """A few files' bytes at a time. `refuse` is told of each that cannot be had, and why."""
    batch: dict[Path, bytes] = {}
    for file in files:
        try:
            if file.stat().st_size > MAX_FILE_BYTES:
                refuse(file, "It is over 25 MB.")
                continue
            data = file.read_bytes()
        except OSError as error:
            refuse(file, f"{error.strerror}.")
            continue
        if len(batch) == BATCH_FILES or (batch and sum(map(len, batch.values())) + len(data) > BATCH_BYTES):
            yield batch
            batch = {}
        batch[file] = data
    if batch:
        yield batch
