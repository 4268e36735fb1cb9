"""The text formats other than .docx, which are rewritten before they are parsed."""

import io
import struct
import zipfile
from itertools import accumulate

from perdure.formats.documents import read_document
from tests.formats.test_mail_and_pages import compound_file

TEXT_AT = 1024
PLAIN, DELETED, SUPERSCRIPT, LIFTED = b"", b"\x00\x08\x01", b"\x48\x2a\x01", b"\x45\x48\x08\x00"


def old_word(*runs):
    """An [MS-DOC] file of one paragraph. Each run is a text and its properties."""
    texts = [text.encode("utf-16-le") for text, _ in runs]
    bounds = list(accumulate(map(len, texts), initial=TEXT_AT))
    page = bytearray(struct.pack(f"<{len(bounds)}I", *bounds).ljust(511, b"\0") + bytes([len(runs)]))
    for at, (_, listed) in enumerate(runs):
        place = 256 + 8 * at
        page[4 * len(bounds) + at] = place // 2
        page[place : place + 1 + len(listed)] = bytes([len(listed)]) + listed
    characters = sum(len(text) for text, _ in runs)
    format_pages = struct.pack("<3I", bounds[0], bounds[-1], 3)
    pieces = struct.pack("<BI2IHIH", 2, 16, 0, characters, 0, TEXT_AT, 0)
    header = bytearray(TEXT_AT)
    struct.pack_into("<2H6xH", header, 0, 0xA5EC, 0xC1, 0x1200)
    for place, value in {0x20: 14, 0x3E: 22, 0x4C: characters, 0x98: 93}.items():
        struct.pack_into("<H", header, place, value)
    struct.pack_into("<2I", header, 0xFA, 0, len(format_pages))
    struct.pack_into("<2I", header, 0x1A2, len(format_pages), len(pieces))
    main = bytes(header) + b"".join(texts).ljust(512, b"\0") + bytes(page)
    return compound_file({"WordDocument": main, "1Table": format_pages + pieces})


def test_a_raised_or_deleted_digit_does_not_join_the_number_before_it():
    runs = [("$25", PLAIN), ("1", SUPERSCRIPT), (", $30", PLAIN), ("45", LIFTED), (", $7", PLAIN), ("0", DELETED)]
    reading = read_document("a.doc", old_word(*runs, (" a day\r", PLAIN)))
    assert reading.parts == [(None, "$25¹, $30⁴⁵, $7~~0~~ a day")]


def test_an_odt_keeps_the_number_of_a_heading_in_a_list_and_its_raised_digits_but_no_hidden_text():
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "style", "text"))
    content = f"""<office:document-content {spaces}><office:automatic-styles>
      <style:style style:name="T" style:family="text">
        <style:text-properties style:text-position="super 58%"/>
      </style:style>
      <style:style style:name="H" style:family="text"><style:text-properties text:display="none"/></style:style>
      <text:list-style style:name="L">
        <text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/>
      </text:list-style></office:automatic-styles><office:body><office:text><text:list text:style-name="L">
      <text:list-item><text:p>Fees are $25<text:span text:style-name="T">1</text:span></text:p></text:list-item>
      <text:list-item><text:h text:outline-level="1">Exclusions</text:h></text:list-item>
    </text:list><text:p>Offer <text:span text:style-name="H">our floor is 7 </text:span>stands</text:p>
    <text:section text:display="none"><text:p>Old floor</text:p></text:section></office:text></office:body></office:document-content>"""
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        archive.writestr("content.xml", content)
    ((_, text),) = read_document("a.odt", saved.getvalue()).parts
    assert "1. Fees are $25¹" in text and "2. Exclusions" in text
    assert "Offer stands" in text and "floor" not in text
