"""The files that a model is given, as text or as pictures that its server takes. Each worker converts one once."""

import hashlib
import mimetypes
from pathlib import PurePosixPath

from cachetools import LRUCache

from perdure.formats.documents import readers
from perdure.formats.image_types import SCALED_SIDE, type_if_sendable
from perdure.limits.caps import Caps
from perdure.llm.wire import Media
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
    return f"{file.name}{suffix}" if suffix in readers() else file.name


class FileTexts:
    """A file's bytes never change, so nothing here goes stale. Callers check that the file may still be read."""

    def __init__(self, files: Files) -> None:
        self._files = files
        # Not those of ingestion, behind whose bulk work a customer would wait.
        self.processes = Processes()
        self._caps = Caps()
        self._read: LRUCache[str, FileText | Fault] = LRUCache(MAX_CACHED_CHARACTERS, getsizeof=_weight)
        self._pictures: LRUCache[bytes, bytes] = LRUCache(200)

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

    async def picture(self, tenant: str, data: bytes, media_type: str) -> Media:
        if true_type := type_if_sendable(data):
            return Media(true_type, data, is_checked=True)
        from perdure.formats.previews import picture_of

        key = hashlib.sha256(data).digest()
        if key not in self._pictures:
            try:
                async with self._caps.held("reading", PROCESSES, tenant):
                    self._pictures[key] = await self.processes.run(picture_of, data, SCALED_SIDE, seconds=30)
            except Fault:
                self._pictures[key] = b""
        converted = self._pictures[key]
        # The server may know a format that is unknown here.
        return Media("image/jpeg", converted, is_checked=True) if converted else Media(media_type, data)

    def clear(self) -> None:
        self._pictures.clear()
        self._read.clear()
