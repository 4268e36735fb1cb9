import pytest

from perdure.toolkit import read_tables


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
