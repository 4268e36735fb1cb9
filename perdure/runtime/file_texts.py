"""The text of the files that a model is given, read once by each worker."""

import mimetypes
from pathlib import PurePosixPath

from cachetools import LRUCache

from perdure.formats.documents import readers
from perdure.limits.caps import Caps
from perdure.rag.ingest.processes import PROCESSES, Processes
from perdure.rag.search.within_file import FileText, read_file_text
from perdure.spec.errors import Fault
from perdure.store.storage.files import File, Files

MAX_CACHED_CHARACTERS = 150_000_000
MAX_SECONDS = 120


def _weight(read: FileText | Fault) -> int:
    # Its text is held whole, in passages, and as terms.
    return 10_000 + (3 * len(read.text) if isinstance(read, FileText) else 0)


def reading_name(file: File) -> str:
    """A name whose ending picks the right reader, where only the media type tells."""
    if PurePosixPath(file.name).suffix.lower() in readers():
        return file.name
    suffix = mimetypes.guess_extension(file.media_type)
    if suffix in readers():
        return f"{file.name}{suffix}"
    return f"{file.name}.txt" if file.media_type.startswith("text/") or file.media_type.endswith("xml") else file.name


class FileTexts:
    """A file's bytes never change, so nothing here goes stale. Callers check that the file may still be read."""

    def __init__(self, files: Files) -> None:
        self._files = files
        # Not those of ingestion, behind whose bulk work a customer would wait.
        self.processes = Processes()
        self._caps = Caps()
        self._read: LRUCache[str, FileText | Fault] = LRUCache(MAX_CACHED_CHARACTERS, getsizeof=_weight)

    async def of(self, file: File) -> FileText:
        if (read := self._read.get(file.id)) is None:
            async with self._caps.held("reading", PROCESSES, file.tenant):
                read = self._read.get(file.id) or await self._parsed(file)
        if isinstance(read, Fault):
            raise Fault(read.code, read.message)
        return read

    async def _parsed(self, file: File) -> FileText | Fault:
        data = await self._files.read(file)
        read: FileText | Fault
        try:
            read = await self.processes.run(read_file_text, reading_name(file), data, seconds=MAX_SECONDS)
        except Fault as fault:
            read = fault
        self._read[file.id] = read
        return read

    def clear(self) -> None:
        self._read.clear()
