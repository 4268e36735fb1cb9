import atexit
import io
import os
import re
import resource
import struct
import time
import zipfile
import zlib

import pytest
import xlsxwriter
from PIL import Image

from perdure import ToolError
from perdure.formats import ocr
from perdure.formats.documents import read_document
from perdure.formats.isolation import run_isolated
from perdure.spec.errors import Fault
from perdure.toolkit import read_tables
from perdure.toolkit.receipts.pages import read_rows

SALES = {"A1": "region", "B1": "units", "A2": "North", "B2": 3}


@pytest.fixture(autouse=True)
def this_process_stays_small():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    yield
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 500_000


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def xlsx(cells, dimension=None):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for place, value in cells.items():
            sheet.write(place, value)
    if dimension is None:
        return out.getvalue()
    archive = zipfile.ZipFile(out)
    return zipped({name: re.sub(rb"<dimension [^>]*>", dimension, archive.read(name)) for name in archive.namelist()})


def ods(rows, columns):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table"))
    cell = f'<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="{columns}"/>'
    table = f'<table:table table:name="S"><table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row></table:table>'
    content = f"<office:document-content {spaces}><office:body><office:spreadsheet>{table}</office:spreadsheet></office:body></office:document-content>"
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def pdf(content, times=1):
    packer = zlib.compressobj(1)
    stream = b"".join(packer.compress(content) for _ in range(times)) + packer.flush()
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources%s/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (font, len(stream), stream)


@pytest.mark.parametrize("dimension", [None, b"", b'<dimension ref="A1:B2"/>'], ids=["true", "missing", "false"])
@pytest.mark.parametrize("stray", ["CQ1048576", "XFD1048576"])
def test_a_stray_cell_far_from_the_table_is_refused(stray, dimension):
    with pytest.raises(ToolError, match=r"sales.xlsx cannot be read.*stray cell"):
        read_tables("sales.xlsx", xlsx(SALES | {stray: 1}, dimension))


def test_a_small_table_is_read_whatever_its_dimension_record_says():
    (table,) = read_tables("sales.xlsx", xlsx(SALES, b'<dimension ref="A1:XFD1048576"/>'))
    assert (table.columns, table.rows) == (["region", "units"], [["North", 3]])


def test_a_table_far_from_the_corner_keeps_its_place():
    (table,) = read_tables("sales.xlsx", xlsx({"CQ1048575": "units", "CQ1048576": 3}))
    assert (table.header_row, table.columns.index("units"), table.totals()) == (1_048_575, 94, {"units": 3})


def test_repeated_cells_are_read_until_they_are_too_many():
    assert read_tables("a.ods", ods(3, 2))[0].rows == [[1, 1], [1, 1]]
    with pytest.raises(ToolError, match="split the file"):
        read_tables("a.ods", ods(1_000_000, 90))


def test_one_very_wide_row_above_many_short_ones_is_refused():
    data = b"a," * 20_000 + b"\n" + b"1,2\n" * 20_000
    with pytest.raises(ToolError, match="span over 25,000,000 cells"):
        read_tables("a.csv", data)
    with pytest.raises(Fault, match="span over 25,000,000 cells"):
        read_document("a.csv", data)


@pytest.mark.parametrize("stray", ["CQ1048576", "C1048576"])
def test_indexing_names_a_stray_cell_and_never_drops_its_sheet_unseen(stray):
    with pytest.raises(Fault, match="stray cell"):
        read_document("sales.xlsx", xlsx(SALES | {stray: 1}))


def test_a_reader_that_does_not_end_is_stopped():
    with pytest.raises(Fault, match=r"took over 1 s\. Split it\."):
        run_isolated(time.sleep, 600, seconds=1, advice="Split it.")


def test_a_pdf_that_unfolds_to_millions_of_shapes_is_refused():
    with pytest.raises(ToolError, match="Send a photo"):
        read_rows(pdf(b"0 0 9 9 re f\n" * 100_000, times=100))


def test_a_pdf_with_too_much_text_for_a_receipt_is_refused():
    lines = b"".join(b"BT /F 1 Tf 9 %d Td (%s) Tj ET\n" % (y, b"Total %d.00 " % y * 9) for y in range(9, 700))
    with pytest.raises(ToolError, match="too many for a receipt"):
        read_rows(pdf(lines))


def test_an_image_that_declares_billions_of_pixels_is_refused():
    Image.new("1", (8, 8)).save(out := io.BytesIO(), "PNG")
    png = out.getvalue()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    with pytest.raises(ToolError, match="million pixels"):
        read_rows(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.parametrize(
    ("size", "given"), [((2000, 2), (2000, 250)), ((9, 800), (100, 800)), ((500, 2000), (500, 2000))]
)
def test_ocr_is_never_given_a_thin_strip_which_it_would_enlarge_without_end(size, given):
    assert ocr.fitted(Image.new("L", size)).size == given


def test_a_reader_that_would_crash_on_its_way_out_has_still_read_the_file():
    assert run_isolated(atexit.register, os.abort, seconds=60, advice="") is os.abort
