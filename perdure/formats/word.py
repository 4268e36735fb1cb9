"""Text documents: Word's, old and new, ODT and RTF. What the parser would misread is first rewritten in the file."""

import io
import posixpath
import re
import struct
from collections.abc import Iterator
from itertools import pairwise

import anydoc

from perdure.formats import markdown, office
from perdure.formats.docx import margins_text, read_docx
from perdure.formats.embedded import Embedded
from perdure.formats.packages import Element, Package, attribute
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
# "Superscript or subscript", and the distance above the line.
_SCRIPT = 0x2A48
_OFFSET = 0x4845
_VALUE_BYTES = (1, 1, 2, 4, 2, 2, 0, 3)


def _rtf_as_shown(data: bytes) -> bytes:
    def raised(found: re.Match[bytes]) -> bytes:
        return found[1] + b"".join(b"\\uc1\\u%d?" % ord(digit) for digit in markdown.raised(found[2].decode()))

    # Without its keyword a header is ordinary text, and with an unknown one a group is skipped.
    return _RTF_RAISED.sub(raised, _RTF_UNSEEN.sub(rb"{\\*\\unseen ", _RTF_MARGIN.sub(b"{", data)))


def _properties(listed: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 2 < len(listed):
        (name,) = struct.unpack_from("<H", listed, at)
        end = at + 2 + (_VALUE_BYTES[name >> 13] or 1 + listed[at + 2])
        yield name, listed[at + 2 : end]
        at = end


def _is_raised(name: int, value: bytes) -> bool:
    return (name, value) == (_SCRIPT, b"\1") or (name == _OFFSET and int.from_bytes(value, "little", signed=True) > 0)


def _struck(page: bytes, main: bytes) -> tuple[bytes, set[str]]:
    """A page of character formats, with deleted and hidden text struck through. Also the raised texts on it.

    The parser passes no raised text on as such, so that is struck too, for `_raise_again` to find.
    """
    changed = bytearray(page)
    raised = set()
    runs = page[-1]
    bounds = pairwise(struct.unpack_from(f"<{runs + 1}I", page))
    for (first, end), offset in zip(bounds, page[4 * (runs + 1) : 5 * runs + 4], strict=True):
        start = 2 * offset + 1
        listed = b""
        for name, value in _properties(page[start : start + page[start - 1]] if offset else b""):
            if _is_raised(name, value):
                # Another table says which of the two a run is in.
                raised |= {main[first:end].decode(each, "replace").strip() for each in ("cp1252", "utf-16-le")}
                name, value = _STRUCK, b"\1"
            listed += struct.pack("<H", _STRUCK if name in _UNSEEN else name) + value
        if listed:
            changed[start - 1 : start + len(listed)] = bytes([len(listed)]) + listed
    return bytes(changed), raised


def _raise_again(text: str, raised: set[str]) -> str:
    return re.sub(
        "~~(.+?)~~", lambda found: markdown.raised(found[1]) if found[1].strip() in raised else found[0], text
    )


def _doc_as_shown(data: bytes) -> tuple[bytes, bytes | None, set[str]]:
    """The file; a copy whose body runs on to the end of the headers and footers, if any; and its raised texts."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        main = file.openstream("WordDocument").read()
        table = "1Table" if main[11] & 2 else "0Table"
        is_locked = main[11] & 1
        if is_locked or not file.exists(table):
            return data, None, set()
        place, size = struct.unpack_from("<2I", main, _FORMAT_PAGES)
        listed = file.openstream(table).read()[place : place + size]
    raised = set()
    # The parser would join a tracked change's old value to its new one.
    for (number,) in struct.iter_unpack("<I", listed[(size + 4) // 2 :]):
        page = main[number * _PAGE_BYTES :][:_PAGE_BYTES]
        if len(page) == _PAGE_BYTES:
            changed, on_page = _struck(page, main)
            data = data.replace(page, changed) if changed != page else data
            raised |= on_page
    body, notes, margins = struct.unpack_from("<3i", main, _LENGTHS)
    lengthened = main[:_LENGTHS] + struct.pack("<3i", body + notes + margins, 0, 0)
    return data, data.replace(main[: _LENGTHS + 12], lengthened, 1) if margins else None, raised


def _parsed(data: bytes, embedded: Embedded) -> Reading:
    return office.Writer(office.parse(data, "docx"), embedded, office.Marks()).reading()


def _lines(reading: Reading) -> list[str]:
    return [line.lstrip("⁰¹²³⁴⁵⁶⁷⁸⁹ ") for _, text in reading.parts for line in text.split("\n")]


def _read_doc(data: bytes, embedded: Embedded) -> Reading:
    data, with_margins, raised = _doc_as_shown(data)
    reading = _parsed(data, embedded)
    if with_margins:
        known = set(_lines(reading))
        added = [line for line in _lines(_parsed(with_margins, embedded)) if line not in known]
        reading.parts.insert(0, (None, margins_text(added)))
    reading.parts = [(page, _raise_again(text, raised)) for page, text in reading.parts]
    return reading


def _odt_as_shown(content: Element) -> None:
    """Raises raised digits, and removes hidden text."""
    styles = {attribute(style.getparent(), "name"): style for style in content.iter("{*}text-properties")}
    raised = {
        name for name, style in styles.items() if re.match("super|[1-9]", attribute(style, "text-position") or "")
    }
    hidden = {name for name, style in styles.items() if name and attribute(style, "display") == "none"}
    for span in content.iter("{*}span"):
        if attribute(span, "style-name") in raised:
            span.text = markdown.raised(span.text or "")
    for element in list(content.iter("{*}span", "{*}p", "{*}h", "{*}section")):
        if attribute(element, "style-name") in hidden or attribute(element, "display") == "none":
            element.clear(keep_tail=True)


def _read_odt(data: bytes, embedded: Embedded) -> Reading:
    office.parse(data, "odt")  # It says whether the file is locked.
    package = Package(data)
    content = package.xml("content.xml")
    _odt_as_shown(content)
    # The parser numbers a list's paragraphs, and not its headings.
    for heading in content.iterfind(".//{*}list-item/{*}h"):
        heading.tag = heading.tag.removesuffix("h") + "p"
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
