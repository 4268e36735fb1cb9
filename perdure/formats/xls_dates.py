"""The formats of an .xls file that show only a part of a date. The records are those of [MS-XLS]."""

import io
import struct
from collections.abc import Iterator

import olefile

from perdure.formats.cell_styles import BUILT_IN_DATES, CellStyle, partial_date

_STREAM = "Workbook"
_END = 0x000A
_CELL_FORMAT = 0x00E0
_NUMBER_FORMAT = 0x041E


def _global_records(stream: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The kind, the place and the content of each record that comes before the sheets."""
    at = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<2H", stream, at)
        if kind == _END:
            return
        yield kind, at + 4, stream[at + 4 : at + 4 + size]
        at += 4 + size


def undated_copies(data: bytes) -> Iterator[tuple[CellStyle, bytes]]:
    """For each such format in use, a copy of the file in which its cells show plain numbers."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        stream = file.openstream(_STREAM).read() if file.exists(_STREAM) else b""
    codes = dict(BUILT_IN_DATES)
    places: dict[str, list[int]] = {}
    for kind, at, content in _global_records(stream):
        if kind == _NUMBER_FORMAT and len(content) > 5:
            text = content[5:].decode("utf-16-le" if content[4] & 1 else "latin-1", "replace")
            codes[str(int.from_bytes(content[:2], "little"))] = text
        elif kind == _CELL_FORMAT and len(content) >= 4:
            places.setdefault(str(int.from_bytes(content[2:4], "little")), []).append(at + 2)
    for id, found in places.items():
        if tokens := partial_date(codes.get(id, "")):
            changed = bytearray(stream)
            for at in found:
                changed[at : at + 2] = bytes(2)
            with olefile.OleFileIO(copy := io.BytesIO(data)) as file:
                file.write_stream(_STREAM, bytes(changed))
                undated = copy.getvalue()
            yield CellStyle(False, tokens), undated
