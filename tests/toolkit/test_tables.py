import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.toolkit import read_tables
from perdure.toolkit.table_numbers import read_numbers


@pytest.mark.parametrize(
    "text",
    [
        "region,units,amount\nNorth,1500,1234.50\nSouth,3,99.25",
        'Sales\n\nregion,units,amount\nNorth,"1,500","1,234.50"\nSouth,３,9.925e1\nTotal,1503,1333.75',
        "region;units;amount\nNorth;1.500;1.234,50\nSouth;3;99,25\n合计;1.503;1.333,75",
        "region\tunits\tamount\nNorth\t1\u202f500\t1 234,5\nSouth\t3\t99,25",
    ],
)
def test_a_table_adds_up_the_same_however_it_was_saved(text):
    (table,) = read_tables("sales.csv", text.encode())
    assert (len(table.rows), table.totals()) == (2, {"units": 1503, "amount": 1333.75})


def table_of(lines, **options):
    (table,) = read_tables("a.csv", lines.replace(" / ", "\n").encode(), **options)
    return table


@pytest.mark.parametrize(
    ("lines", "amount", "total_rows"),
    [
        ("zone,shop,amount / N,A,10 / N,B,25 / N Total,,35 / S,C,7 / S Total,,7 / Grand Total,,42", 42, [4, 6, 7]),
        ("shop,amount / A,10 / B,25 / Total sales,35", 35, [4]),
        ("shop,amount / A,10 / B,25 / ,35", 35, [4]),
        ("shop,amount / A,10 / B,25 / Razem,35", 35, [4]),
        ("shop,amount / A,10 / B,20 / C,30", 60, []),
        ("shop,amount / A,10 / B,25 / Carried forward,35 / Brought forward,35 / C,7", 42, [4, 5]),
        ("shop,amount / Brought forward,5 / A,10 / B,25", 40, []),
        ("shop,amount / A,10,paid late / B,25", 35, []),
        ("shop,amount / Total,42 / A,10 / B,25 / C,7", 42, [2]),
        ("shop,amount / A,0.33 / B,0.33 / C,9.33 / Total,10.00 / Average,3.33", 9.99, [5, 6]),
        ("year,amount / 2030,10 / 2031,25 / Total,35", 35, [4]),
        ("supplier,amount / Alpha,10 / Total,25 / Gamma,7", 42, []),
        ("supplier,amount / Alpha,10 / Total,10 / Gamma,7", 27, []),
        ("supplier,amount / Alpha,10 / Total,25 / Gamma,7 / Total,42", 42, [5]),
        ("supplier,amount / Alpha,10 / Beta,25 / Total Energies,7", 42, []),
        ('shop,amount / A,"$1,200.50" / B,n/a / C,($80.00) / D,$ - / E,−0.50', 1120, []),
        ("shop;amount / A;1.200 € / B;3,50 € / C;2,00- €", 1201.5, []),
        ("shop;tax;amount / A;0,5;1.200 / B;1,25;3.400", 4600, []),
        ("shop,amount / A,$10.50 CR / B,$25.00Cr.", 35.5, []),
        ("shop,amount / A,1.200 / B,3.400", 4.6, []),
        ('shop,amount / A,"₹1,20,000" / B,₹5', 120005, []),
        ("```csv / shop,amount / A,10 / shop,amount / B,25 / Source: the till / ```", 35, []),
    ],
)
def test_only_the_data_is_added(lines, amount, total_rows):
    table = table_of(lines)
    assert (table.totals().get("amount"), table.total_rows) == (pytest.approx(amount), total_rows)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("shop;amount / A;1.200 / B;3.400", "Row 2 has '1.200', whose mark may set off thousands or decimals"),
        ("shop,amount / A,10.00 CR / B,25.00 DR", "Row 2 has '10.00 CR', and whether CR or DR is negative"),
        ("shop,amount / A,10.00 / B,Cr 25.00 / C,Cr 7.00", "Row 3 has 'Cr 25.00', and whether CR or DR"),
        ("shop,amount / A,$10 / B,€25", "It mixes $ and €"),
        ("shop,amount / A,10 / B,about 25 / C,7", "Row 3 has 'about 25'"),
        ("shop,amount / A,10 / B,25 / Total,7", "Row 4 is named as a total, but is not the sum"),
        ("shop,amount / North,35 / A,10 / B,25 / South,7 / C,7 / Grand Total,42", "Row 7 is named as a total"),
        ("zone,shop,amount / N,A,10 / N,B,25 / N Total,,30 / S,C,7", "Row 4 is named as a total"),
        ("shop,amount / A,10 / B,25 / C,7 / All shops,42", "Row 5 is the sum of the rows above it"),
        ("shop,amount / A,1,200.00 / B,300.00", "Row 2 has more cells than the header"),
    ],
)
def test_a_sum_that_would_be_a_guess_is_withheld_with_the_cause(lines, cause):
    table = table_of(lines)
    assert table.totals() == {} and cause in table.unsummed["amount"]


def test_the_caller_may_name_the_decimal_mark():
    assert table_of("shop;amount / A;1.200 / B;3.400", decimal=",").totals() == {"amount": 4600}


def test_a_workbook_with_merged_cells_errors_and_uncomputed_formulas():
    book = openpyxl.Workbook()
    top = [["Zone", "2031", None, "Ratio", "Line"], [None, "Sold", "Lost"]]
    for row in [*top, ["North", 5, 1, 2, "=B3*2"], [None, 7, 2, "#DIV/0!", 14]]:
        book.active.append(row)
    for merge in ("A1:A2", "B1:C1", "A3:A4"):
        book.active.merge_cells(merge)
    book.save(out := io.BytesIO())
    (table,) = read_tables("a.xlsx", out.getvalue())
    assert (table.header_row, table.rows[1][0], table.totals()) == (2, "North", {"2031 Sold": 12, "2031 Lost": 3})
    assert "#DIV/0!" in table.unsummed["Ratio"] and "formula in E3" in table.unsummed["Line"]


@settings(max_examples=300, derandomize=True)
@given(
    st.integers(-(10**11), 10**11),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["-{}", "({})", "{}-", "−{}"]),
    st.sampled_from(["{}", "${}", "{} €", "CHF {}"]),
)
def test_an_amount_is_read_back_however_it_is_written(cents, marks, negative, currency):
    written = currency.format(f"{abs(cents) / 100:,.2f}".translate(str.maketrans(",.", marks)))
    assert read_numbers([negative.format(written) if cents < 0 else written], marks[1]).values == [cents / 100]
