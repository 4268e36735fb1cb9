"""Text documents: Word's, old and new, ODT and RTF. What the parser would misread is first rewritten in the file."""

import io
import posixpath
import re
import struct

import anydoc

from perdure.formats import markdown, office
from perdure.formats.docx import margins_text, read_docx
from perdure.formats.embedded import Embedded
from perdure.formats.packages import Package, attribute
from perdure.formats.reading import Reading

_RTF_WORDS = rb"(?:\\[a-z]+-?\d* ?|[\r\n])*?"
_RTF_MARGIN = re.compile(rb"\{\\(?:header|footer)[lrf]?\b")
_RTF_UNSEEN = re.compile(
    rb"(?<!\\)\{(?=%s\\(?:deleted|v)(?![a-z0])(?:(?!\\(?:deleted0|v0|plain))[^{}])*\})" % _RTF_WORDS
)
_RTF_RAISED = re.compile(rb"(\\super\b ?%s)(?<=[ \n])(\d+)(?=\})" % _RTF_WORDS)

# From [MS-DOC]. Where the file's header gives the lengths of the body, the footnotes, and the headers and footers:
_LENGTHS = 0x4C
# Where it gives the place of the list of pages with character formats:
_FORMAT_PAGES = 0xFA
_PAGE_BYTES = 512
# The properties "deleted" and "hidden", "struck through", and the size of a property's value by its top three bits.
_UNSEEN = (0x0800, 0x083C)
_STRUCK = 0x0837
_VALUE_BYTES = (1, 1, 2, 4, 2, 2, 0, 3)


def _rtf_as_shown(data: bytes) -> bytes:
    def raised(found: re.Match[bytes]) -> bytes:
        return found[1] + b"".join(b"\\uc1\\u%d?" % ord(digit) for digit in markdown.raised(found[2].decode()))

    # Without its keyword a header is ordinary text, and with an unknown one a group is skipped.
    return _RTF_RAISED.sub(raised, _RTF_UNSEEN.sub(rb"{\\*\\unseen ", _RTF_MARGIN.sub(b"{", data)))


def _struck(page: bytes) -> bytes:
    """A page of character formats, with deleted and hidden text struck through."""
    changed = bytearray(page)
    runs = page[-1]
    for start in {2 * offset for offset in page[4 * (runs + 1) : 5 * runs + 4] if offset}:
        at = start + 1
        while at + 2 < min(start + 1 + page[start], _PAGE_BYTES):
            (name,) = struct.unpack_from("<H", page, at)
            if name in _UNSEEN:
                struct.pack_into("<H", changed, at, _STRUCK)
            at += 2 + (_VALUE_BYTES[name >> 13] or 1 + page[at + 2])
    return bytes(changed)


def _doc_as_shown(data: bytes) -> tuple[bytes, bytes | None]:
    """The file, and a copy whose body runs on to the end of the headers and footers, if it has any."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        main = file.openstream("WordDocument").read()
        table = "1Table" if main[11] & 2 else "0Table"
        is_locked = main[11] & 1
        if is_locked or not file.exists(table):
            return data, None
        place, size = struct.unpack_from("<2I", main, _FORMAT_PAGES)
        listed = file.openstream(table).read()[place : place + size]
    # The parser would join a tracked change's old value to its new one.
    for (number,) in struct.iter_unpack("<I", listed[(size + 4) // 2 :]):
        page = main[number * _PAGE_BYTES :][:_PAGE_BYTES]
        if len(page) == _PAGE_BYTES and (changed := _struck(page)) != page:
            data = data.replace(page, changed)
    body, notes, margins = struct.unpack_from("<3i", main, _LENGTHS)
    lengthened = main[:_LENGTHS] + struct.pack("<3i", body + notes + margins, 0, 0)
    return data, data.replace(main[: _LENGTHS + 12], lengthened, 1) if margins else None


def _parsed(data: bytes, embedded: Embedded) -> Reading:
    return office.Writer(office.parse(data, "docx"), embedded, office.Marks()).reading()


def _lines(reading: Reading) -> list[str]:
    return [line.lstrip("⁰¹²³⁴⁵⁶⁷⁸⁹ ") for _, text in reading.parts for line in text.split("\n")]


def _read_doc(data: bytes, embedded: Embedded) -> Reading:
    data, with_margins = _doc_as_shown(data)
    reading = _parsed(data, embedded)
    if with_margins:
        known = set(_lines(reading))
        added = [line for line in _lines(_parsed(with_margins, embedded)) if line not in known]
        reading.parts.insert(0, (None, margins_text(added)))
    return reading


def _read_odt(data: bytes, embedded: Embedded) -> Reading:
    office.parse(data, "odt")  # It says whether the file is locked.
    package = Package(data)
    content = package.xml("content.xml")
    raised = {
        attribute(style.getparent(), "name")
        for style in content.iter("{*}text-properties")
        if re.match("super|[1-9]", attribute(style, "text-position") or "")
    }
    for span in content.iter("{*}span"):
        if attribute(span, "style-name") in raised:
            span.text = markdown.raised(span.text or "")
    for chart in list(content.iterfind(".//{*}p/{*}frame/{*}object")):
        part = posixpath.normpath(f"{attribute(chart, 'href')}/content.xml")
        if part in package and (values := package.xml(part).find(".//{*}chart/{*}table")) is not None:
            chart.getparent().getparent().addnext(values)
            chart.getparent().clear(keep_tail=True)
    package.replace("content.xml", content)
    lines = []
    for paragraph in package.xml("styles.xml").iterfind(".//{*}master-page//{*}p") if "styles.xml" in package else ():
        for space in paragraph.iter("{*}tab", "{*}s", "{*}line-break"):
            space.text = " "
        lines.append("".join(paragraph.itertext()))
    reading = _parsed(package.saved(), embedded)
    reading.parts.insert(0, (None, margins_text(lines)))
    return reading


def read_word(data: bytes, embedded: Embedded) -> Reading:
    match anydoc.format_from_bytes(data):
        case "docx":
            return read_docx(data, embedded)
        case "doc":
            return _read_doc(data, embedded)
        case "odt":
            return _read_odt(data, embedded)
        case "rtf":
            return _parsed(_rtf_as_shown(data), embedded)
    return _parsed(data, embedded)
