"""PDFs and scans whose meaning lies in their layout."""

import io
import textwrap

import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.formats.layout.geometry import Box, Layer, Text
from perdure.formats.layout.writing import write_pages
from perdure.formats.pdf import read_pdf, read_picture
from perdure.rag.ingest.chunking import Ruler, split
from tests.formats.pdf_builder import (
    flush_right,
    grid,
    lines,
    paragraph,
    pdf,
    picture,
    rows,
    rule,
    scan,
    text,
    widget,
    with_picture,
)

POST = "Parcels that weigh under two kilograms travel by letter post and normally arrive within three working days of the order, unless the depot is closed for a public holiday."
REFUNDS = "Refunds are paid to the card that was used for the order and take up to ten working days to appear on the statement, unless the bank holds them for a further check."
LETTERS = "Letters are answered in the order of their arrival by the staff of the customer desk, who work on weekdays and close early on the last Friday of each month."
FEES = [
    ["Plan", "Setup fee", "Monthly fee", "Yearly fee"],
    ["Basic", "", "12", ""],
    ["Plus", "40", "", "200"],
    ["Team", "", "", "900"],
]
XS = [50, 170, 270, 370, 470]


def read(*pages, **options):
    return "\n\n".join(part for _, part in read_pdf(pdf(*pages, **options)).parts)


def table_rows(markdown):
    found = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.split("\n") if line.startswith("|")]
    return [row for row in found if not row[0].startswith("-")]


@pytest.mark.parametrize("drop", [0, 3, 15])
def test_an_amount_stands_beside_its_label(drop):
    charges = {"Web servers and load balancers": "$180.00", "Cold storage": "$95.50", "Outgoing mail relay": "$41.25"}
    page = lines(50, 100, charges, pitch=48)
    page += "".join(flush_right(560, 100 + 48 * at + drop, amount) for at, amount in enumerate(charges.values()))
    page += paragraph(50, 300, POST, 45) + paragraph(330, 300, REFUNDS, 45)
    found = read(page)
    assert all(f"{label} {amount}" in found for label, amount in charges.items())
    assert POST in found and REFUNDS in found


def test_dots_that_lead_to_an_amount_are_dropped():
    assert read(lines(50, 100, ["Postage..........4.50", "Packing . . . . . . . 1.25"])) == "Postage 4.50\nPacking 1.25"


@pytest.mark.parametrize("draw", [rows, grid])
def test_empty_cells_keep_their_columns(draw):
    assert table_rows(read(draw(XS, 100, FEES))) == FEES


def test_figures_set_right_are_under_a_header_set_left():
    page = rows(XS, 100, [["Item", "Qty", "Price"], ["Tea"], ["Milk"]])
    page += (
        flush_right(250, 118, "2")
        + flush_right(350, 118, "4.50")
        + flush_right(250, 136, "1")
        + flush_right(350, 136, "0.90")
    )
    assert table_rows(read(page)) == [["Item", "Qty", "Price"], ["Tea", "2", "4.50"], ["Milk", "1", "0.90"]]


@pytest.mark.parametrize("draw", [rows, grid])
def test_a_cell_that_wraps_stays_in_its_row(draw):
    cells = [
        ["Work", "Hours", "Cost"],
        ["Repair of the rear\nbumper and lights", "2", "300.00"],
        ["Painting of both\nfront doors", "3", "450.00"],
    ]
    assert table_rows(read(draw(XS[:4], 100, cells, 32))) == [
        [cell.replace("\n", " ") for cell in row] for row in cells
    ]


def test_paragraphs_in_the_cells_of_a_table_are_no_columns():
    cells = [["Post", POST, REFUNDS], ["Refunds", REFUNDS, LETTERS], ["Letters", LETTERS, POST]]
    wrapped = [["\n".join(textwrap.wrap(cell, 45)) for cell in row] for row in cells]
    page = rows([40, 110, 340], 80, [["Topic", "Rule", "See also"]], font="B") + rows([40, 110, 340], 100, wrapped, 56)
    assert table_rows(read(page)) == [["Topic", "Rule", "See also"], *cells]


def test_a_header_that_is_ruled_apart_heads_the_table_under_it():
    header = [["Plan", "Setup", "Monthly", "Yearly"], ["name", "fee", "fee", "fee"]]
    found = table_rows(read(grid(XS, 100, header) + grid(XS, 150, FEES[1:])))
    assert found == [["Plan name", *FEES[0][1:]], *FEES[1:]]


def test_labels_stay_with_the_values_under_them():
    labels = rows([50, 300], 100, [["Bank", "Account"], ["Town", "Sort code"]], 40, font="B")
    values = rows([50, 300], 113, [["Harbour Bank", "0003034"], ["Elmport", "20-11-04"]], 40)
    found = list(filter(None, read(labels + values).split("\n")))
    assert found == ["Bank: Harbour Bank | Account: 0003034", "Town: Elmport | Sort code: 20-11-04"]


def test_a_note_in_the_margin_stays_out_of_the_sentences():
    page = paragraph(130, 100, " ".join([POST, REFUNDS, LETTERS] * 3), 60) + lines(40, 124, ["Volume", "two"])
    assert read(page).replace("\n", " ").count(POST) == 3


def test_a_header_over_several_columns_names_each():
    page = text(192, 100, "Units sold in the first half") + rows(
        XS, 114, [["Town", "Spring", "Summer"], ["Elm", "1", "2"], ["Oak", "3", "4"]], 14
    )
    assert table_rows(read(page))[0] == [
        "Town",
        "Units sold in the first half Spring",
        "Units sold in the first half Summer",
    ]


@pytest.mark.parametrize("draw", [rows, grid])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_table_carries_its_header_over_pages(draw, repeated):
    header = ["Branch", "Opened", "Staff", "Desks"]
    body = [[f"Branch {n:03}", f"2016-03-{n % 28 + 1:02}", str(n), str(2 * n)] for n in range(61)]
    pieces = [[header, *body[:30]], [header] * repeated + body[30:60], [header] * repeated + body[60:]]
    pages = [text(50, 40, "Branch survey") + draw(XS, 100, piece) + text(280, 810, "Internal") for piece in pieces]
    parts = read_pdf(pdf(*pages)).parts
    assert [table_rows(part) for _, part in parts] == [[header, *body[at : at + 30]] for at in (0, 30, 60)]
    passages = [content for _, _, content in split("", parts, Ruler(None, 256)) if "Branch 0" in content]
    assert all("| Branch | Opened | Staff | Desks |" in content for content in passages)


def test_a_new_table_on_the_next_page_keeps_its_own_header():
    other = [["Town", "Area", "People", "Shops"], ["Elm", "4", "900", "3"], ["Oak", "6", "700", "2"]]
    assert table_rows(read(rows(XS, 700, FEES), rows(XS, 60, other))) == FEES + other


def test_columns_are_read_one_after_another_whatever_the_order_of_drawing():
    page = paragraph(400, 100, LETTERS, 32) + paragraph(40, 100, POST, 32) + paragraph(220, 100, REFUNDS, 32)
    page += text(220, 180, "Fax: 0100 555 0142.") + text(40, 60, "Notices from the depot to all of its customers", 18)
    blocks = ["# Notices from the depot to all of its customers", POST, REFUNDS, "Fax: 0100 555 0142.", LETTERS]
    assert read(page).split() == " ".join(blocks).split()


def test_a_sentence_goes_on_in_the_next_column():
    first, second = f"{POST} {REFUNDS} {LETTERS}".split(" appear on ")
    assert (
        read(paragraph(50, 100, first, 45) + paragraph(310, 100, f"appear on {second}", 45))
        == f"{POST} {REFUNDS} {LETTERS}"
    )


def test_a_table_across_two_columns_is_not_cut_at_their_gutter():
    page = rows([50, 150, 310, 420], 60, FEES, 13) + paragraph(50, 140, POST, 45) + paragraph(314, 140, REFUNDS, 45)
    found = read(page)
    assert table_rows(found) == FEES and POST in found and REFUNDS in found


def test_a_table_in_one_column_stays_apart_from_the_other():
    found = read(paragraph(40, 100, f"{POST} {LETTERS}", 42) + rows([290, 350, 420, 490], 100, FEES, 12))
    assert table_rows(found) == FEES and f"{POST} {LETTERS}" in found


def test_addresses_side_by_side_stay_whole():
    billed = ["Bill to", "Robin Example", "2 Quay Road", "Exampleton"]
    shipped = ["Ship to", "Sam Sample", "9 Mill Lane", "Elmport"]
    assert read(lines(50, 100, billed) + lines(320, 100, shipped)).split() == " ".join(billed + shipped).split()


@pytest.mark.parametrize("has_form", [True, False])
def test_filled_fields_stand_beside_their_labels(has_form):
    fields = [
        widget(200, 100, "/FT/Tx/T(a)/V(P-48213)"),
        widget(200, 130, "/FT/Tx/T(b)/V(1840.00)"),
        widget(200, 160, "/FT/Btn/T(c)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>", 12),
        widget(200, 190, "/FT/Btn/T(d)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>", 12),
        widget(200, 220, "/FT/Tx/T(e)/V(unseen)/F 2"),
        widget(200, 250, "/FT/Tx/T(f)/V(secret)/Ff 8192"),
    ]
    found = read(
        lines(50, 100, ["Policy number", "Amount claimed", "Theft", "Flood"], 30), annotations=fields, has_form=has_form
    )
    assert found == "Policy number P-48213\nAmount claimed 1840.00\nTheft ☒\nFlood ☐"


@pytest.mark.parametrize("step", [6, 8])
def test_letters_placed_one_by_one_make_words(step):
    placed = [text(50 + step * at, 100, letter, font="M") for at, letter in enumerate("Total 13.50") if letter != " "]
    assert read("".join(reversed(placed))) == "Total 13.50"


def test_a_footnote_mark_is_no_digit_and_overprinted_words_are_read_once():
    assert read(text(50, 100, "Fee 250", font="M") + text(92, 96, "1", 6, "M")) == "Fee 250¹"
    assert read(text(50, 100, "Final notice") + text(50.3, 100, "Final notice")) == "Final notice"


def test_a_broken_word_is_mended_and_a_compound_keeps_its_hyphen():
    broken = ["A third of each party agreed to the reim-", "bursement of all the costs of any third-", "party claim."]
    assert read(lines(50, 100, broken)).endswith("the reimbursement of all the costs of any third-party claim.")


@pytest.mark.parametrize("matrix", ["0 1 -1 0 842 0", "-1 0 0 -1 595 842", "0 -1 1 0 -300 842"])
@pytest.mark.parametrize("rotation", [0, 90])
def test_a_turned_page_reads_as_an_upright_one(matrix, rotation):
    assert table_rows(read(f"{matrix} cm\n{grid(XS, 100, FEES)}", page_entries=f"/Rotate {rotation}")) == FEES


def test_a_watermark_stays_out_of_the_lines_that_it_crosses():
    found = read(paragraph(50, 100, POST, 45) + "BT /F 30 Tf .7 .7 -.7 .7 90 690 Tm (DRAFT COPY) Tj ET")
    assert found == f"{POST}\n\nDRAFT COPY"


def test_a_skewed_scan_keeps_its_columns_and_its_table():
    page = paragraph(50, 40, POST, 45) + paragraph(310, 40, REFUNDS, 45) + grid(XS, 140, FEES)
    [(_, found)] = read_picture(scan(pdf(page), 240, skew=1.5)).parts
    assert POST in found and REFUNDS in found and table_rows(found) == FEES


def test_a_picture_of_text_is_read_beside_the_pages_own():
    pasted = picture(pdf(text(50, 60, "Policy number 48213", 14)), 120)
    [(_, found)] = read_pdf(
        with_picture(pdf(text(50, 140, "Received by the court on the first of May")), pasted, 0, 120)
    ).parts
    assert found.replace("#", "").split() == [
        "Received",
        "by",
        "the",
        "court",
        "on",
        "the",
        "first",
        "of",
        "May",
        "Policy",
        "number",
        "48213",
    ]


def test_what_is_not_read_is_named():
    note = "<</Type/Annot/Subtype/Text/Rect[9 9 30 30]/Contents(Check this)>>"
    document = pypdfium2.PdfDocument(
        pdf(text(50, 100, "Terms") + rule(50, 110, 90, 110), annotations=[note], has_form=False)
    )
    document.new_attachment("rates.csv").set_data(b"a,b")
    document.save(out := io.BytesIO())
    assert read_pdf(out.getvalue()).unread == [
        "Page 1: its comments.",
        "Attachment rates.csv: files in a PDF are not read.",
    ]


PLACES = st.tuples(st.integers(0, 12), st.integers(0, 30))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.dictionaries(PLACES, st.sampled_from(["Word{}", "and so on to x{}", "{}", "Label{}:", "${}.50"]), max_size=90),
    st.lists(st.tuples(PLACES, st.integers(1, 12), st.booleans()), max_size=25),
)
def test_no_layout_loses_a_word(placed, drawn):
    words = [
        Text(40 * x, 7 * y, 40 * x + 5 * len(form), 7 * y + 9, form.format(1000 + n), bold=n % 3 == 0)
        for n, ((x, y), form) in enumerate(placed.items())
    ]
    rules = [
        Box(40 * x, 7 * y, 40 * (x + size * across), 7 * (y + 3 * size * (not across)))
        for (x, y), size, across in drawn
    ]
    [found] = write_pages([[Layer(words, rules)]])
    assert [n for n in range(1000, 1000 + len(words)) if str(n) not in found] == []


def test_a_short_table_and_its_title_come_after_both_columns():
    page = paragraph(50, 100, f"{POST} {LETTERS}", 48) + paragraph(320, 100, f"{REFUNDS} {LETTERS}", 48)
    page += text(50, 215, "Contacts", 14, "B")
    page += rows([46, 170, 420], 245, [["Claims", "0100 555 0101", "Weekdays"], ["Legal", "0100 555 0102", "Any time"]])
    found = read(page)
    assert found.index(REFUNDS) < found.index("Contacts")
    assert any("Legal" in line and "Any time" in line for line in found.split("\n"))


def test_two_dates_with_their_labels_are_not_one_row_that_wraps():
    cells = [
        ["Harbour Hosting", "Invoice no", "INV-2041"],
        ["", "Due date", "14 May 2026"],
        ["", "Invoice date", "14 April 2026"],
    ]
    found = read(rows([50, 350, 450], 100, cells, 14))
    assert any("Due date" in line and "May" in line and "April" not in line for line in found.split("\n"))


@pytest.mark.parametrize(
    ("line", "marked"), [((100, 97, 141, 97), True), ((100, 101.5, 141, 101.5), False), ((20, 97, 500, 97), False)]
)
def test_struck_words_are_marked_but_not_those_underlined_or_crossed_by_a_long_rule(line, marked):
    found = read(text(46, 100, "The fee: was 40 25", font="M") + rule(*line))
    assert found == ("The fee: ~~was 40~~ 25" if marked else "The fee: was 40 25")
