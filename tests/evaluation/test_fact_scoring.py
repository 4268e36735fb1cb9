"""The rule by which bench/facts says that a passage holds a fact whole."""

import pytest

from bench.facts.scoring import Cell, Pair, Sentence, is_whole, parse_fact

CLAUSE = Sentence("2.2 Late payment costs 4.5% a month")
TOTAL = Pair("Amount due", "$1,250.50")
PRICE = Cell("Blue bolts", ["Unit price"], "0.40")
SPARSE = Cell("Rent", ["Credit"], "900", sparse=True)
GROUPED = Cell("North", ["2024", "Cost"], "17")


@pytest.mark.parametrize(
    ("fact", "passage"),
    [
        (CLAUSE, "2.2 Late payment costs 4.5% a month."),
        (CLAUSE, "## 2.2 LATE  **payment**\ncosts 4\\.5 % a&nbsp;month"),
        (CLAUSE, "2.2 Late pay-\nment [costs](https://example.com/fees) 4.5% a<br>month"),
        (CLAUSE, "| 2.2 | Late payment costs 4.5% a month |"),
        (Sentence("the buyer's long-term rights"), "the buyer’s long-\nterm rights"),
        (Sentence("7 Harbour Road Leith"), "7. Harbour Road, Leith"),
        (Sentence("Insured ☒"), "Insured [x]"),
        (Sentence("合计 12 人"), "本次合计１２人出席"),
        (TOTAL, "Amount due: $1,250.50"),
        (TOTAL, "Amount due (net) ........ $ 1250.5"),
        (TOTAL, "| **Amount due** | NaN | \\$1,250.50 |"),
        (TOTAL, "Amount due\n\n$1,250.50"),
        (TOTAL, "| Date | Amount due |\n|-|-|\n| 3 May | $1,250.50 |"),
        (TOTAL, "Item: Amount due\nValue: $1,250.50"),
        (PRICE, "| Item | Qty | Unit price |\n|---|---|---|\n| Nuts | 1 | 2 |\n| Blue bolts | 5 | 0.40 |"),
        (PRICE, "| Item | Unit |\n|-|-|\n| | price |\n| Blue bolts | 0.4 |"),
        (PRICE, "| Item | Nuts | Blue bolts |\n|-|-|-|\n| Unit price | 2 | 0.40 |"),
        (PRICE, "Unit price: Nuts 2, Blue bolts 0.40"),
        (PRICE, "Item Qty Unit price\nNuts 1 2\nBlue bolts 5 0.40"),
        (PRICE, "Item Qty Unit price\n| Nuts | 1 | 2 |\n|-|-|-|\n| Blue bolts | 5 | 0.40 |"),
        (PRICE, "Item Qty Unit price\nBlue\nbolts 5 0.40"),
        (PRICE, "Item: Blue bolts\nQty: 5\nUnit price: 0.40"),
        (PRICE, "Item: Blue bolts; Qty: 5; Unit price (EUR): 0.40"),
        (SPARSE, "| Item | Debit | Credit |\n|-|-|-|\n| Rent | | 900 |"),
        (SPARSE, "Item   Debit   Credit\nRent              900"),
        (GROUPED, "| | 2023 Cost | 2024 Cost |\n|-|-|-|\n| North | 15 | 17 |"),
        (GROUPED, "| | 2024 | Unnamed: 2 |\n|-|-|-|\n| NaN | Sales | Cost |\n| North | 30 | 17 |"),
        (GROUPED, "2024\n| | Sales | Cost |\n|-|-|-|\n| North | 30 | 17 |"),
        (GROUPED, "Region: North\n2023 Cost: 15\n2024 Cost: 17"),
    ],
)
def test_a_fact_is_whole_in_any_layout_that_keeps_its_meaning(fact, passage):
    assert is_whole(fact, ["Something else.", passage])


@pytest.mark.parametrize(
    ("fact", "passage"),
    [
        (CLAUSE, "2. Late payment costs 4.5% a month"),
        (CLAUSE, "12.2 Late payment costs 4.5% a month"),
        (CLAUSE, "2.2 Late payment costs 0.045 a month"),
        (CLAUSE, "2.2 Late payment Goods remain ours\ncosts 4.5% a month until they are paid for"),
        (Sentence("Insured ☒"), "Insured ☐"),
        (Sentence("Stage 2 5 days"), "Stage 2.5 days"),
        (Sentence("d. First aid"), "4. First aid"),
        (TOTAL, "Amount due"),
        (TOTAL, "Amount due $1,250.55"),
        (TOTAL, "Amount due $1,250.501"),
        (TOTAL, "Amount due 1250.5"),
        (TOTAL, "Amount due $80.00 $1,250.50"),
        (TOTAL, "Subtotal\nAmount due\n$1,000.00\n$1,250.50"),
        (TOTAL, "Amount due\nThank you\n$1,250.50"),
        (TOTAL, "$1,250.50\nAmount due"),
        (TOTAL, "| Amount due | Paid |\n|-|-|\n| $3.00 | $1,250.50 |"),
        (Pair("Tax", "85"), "Tax 8 5"),
        (Pair("Tax", "85"), "Tax 85%"),
        (Pair("Tax", "85"), "Tax 850"),
        (Pair("Tax", "85"), "Taxi 85"),
        (PRICE, "Blue bolts 5 0.40"),
        (PRICE, "Item Qty Unit price\nBlue bolts\nNuts\n5\n1\n0.40\n2"),
        (PRICE, "| Nuts | 1 | 2 |\n|-|-|-|\n| Blue bolts | 5 | 0.40 |"),
        (PRICE, "| Item | Qty | Unit price |\n|-|-|-|\n| Blue bolts | 0.40 | |"),
        (PRICE, "| Item | Unit price |\n|-|-|\n| Blue bolts | 2 |\n| Nuts | 0.40 |"),
        (PRICE, "Item: Blue bolts\nUnit price: 2\nItem: Nuts\nUnit price: 0.40"),
        (PRICE, "Item: Blue bolts\nQty: 0.40\nUnit price: 5"),
        (SPARSE, "Item Debit Credit\nRent 900"),
        (SPARSE, "Item   Debit   Credit\nRent     900"),
        (GROUPED, "| | Cost | Cost |\n|-|-|-|\n| North | 15 | 17 |"),
        (GROUPED, "| | 2023 | | 2024 | |\n|-|-|-|-|-|\n| | Sales | Cost | Sales | Cost |\n| North | 1 | 17 | 2 | 3 |"),
        (GROUPED, "Region: North\n2023 Cost: 17\n2024 Cost: 15"),
    ],
)
def test_a_fact_that_lost_its_meaning_is_missed(fact, passage):
    assert not is_whole(fact, [passage])


@pytest.mark.parametrize(
    ("fact", "passages"),
    [
        (CLAUSE, ["2.2 Late payment", "costs 4.5% a month"]),
        (TOTAL, ["Amount due", "$1,250.50"]),
        (PRICE, ["Item Qty Unit price", "Blue bolts 5 0.40"]),
    ],
)
def test_a_fact_cut_between_passages_is_missed(fact, passages):
    assert is_whole(fact, ["\n".join(passages)])
    assert not is_whole(fact, passages)


def test_a_label_is_read_as_the_kind_that_its_fields_name():
    assert parse_fact({"text": CLAUSE.text}) == CLAUSE
    assert parse_fact({"label": "Amount due", "value": "$1,250.50"}) == TOTAL
    assert parse_fact({"row": "Rent", "column": ["Credit"], "value": "900", "sparse": True}) == SPARSE
