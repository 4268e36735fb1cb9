"""The day on which a receipt or an invoice was issued, among the other dates that it shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from perdure.forms.dates import find_dates
from perdure.toolkit.receipts.rows import Row, in_column

# The first pattern to match a date's label gives its rank, and the lowest wins. None is never the receipt's date.
_RANKS = [
    (r"\bdue\b|expir|valid|until|period|pay(able)? (by|before)|birth|since|next|return", None),
    (r"verval|date limite|échéance|fällig|zahlungsziel", None),
    (r"(invoice|receipt|bill(ing)?|issue|document|tax|factuur|rechnungs)\W*(date|datum)|issued|开票日期", 0),
    (r"date (of )?(issue|invoice|receipt)|invoiced on|tax point", 0),
    (r"order|ship|deliver|dispatch|check.?(in|out)|arriv|depart|service|book|print|start|\bend|bestel|\bp\.?o\b", 4),
    (r"pa(id|yment)|transaction|purchase", 2),
    (r"date|datum|日期", 1),
]
_UNLABELLED = 3
_RANGE = re.compile(r"(?i)\s*(?:[-–~]|to|through|至)\s*")
_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d+")


@dataclass
class _Mention:
    # Day first, and then month first if it can be read both ways.
    readings: list[date]
    written: str
    label: str


def find_date(rows: list[Row], month_first: bool) -> date | None:
    """`month_first` counts only where no other date on the receipt shows the order."""
    mentions = list(_mentions(rows))
    numeric = [match for mention in mentions if (match := _NUMERIC.fullmatch(mention.written))]
    orders = {int(match[3]) > 12 for match in numeric if max(int(match[1]), int(match[3])) > 12}
    month_first = orders.pop() if len(orders) == 1 else month_first
    ranked = [(rank, mention) for mention in mentions if (rank := _rank(mention.label)) is not None]
    if not ranked:
        return None
    return min(ranked, key=lambda pair: pair[0])[1].readings[-1 if month_first else 0]


def _rank(label: str) -> int | None:
    return next((rank for pattern, rank in _RANKS if re.search(pattern, label)), _UNLABELLED)


def _mentions(rows: list[Row]) -> Iterator[_Mention]:
    """Each full date that is no end of a range, with the words before it or else those above it."""
    today = date.today()
    for at, row in enumerate(rows):
        blocks = row.blocks()
        for before, block in zip([None, *blocks], blocks, strict=False):
            text = block.text.replace(" ,", ",")
            found = find_dates(text, today)
            edges = [0, *(edge for _, span in found for edge in span), len(text)]
            for index, (readings, (start, end)) in enumerate(found):
                label = text[edges[2 * index] : start]
                ends_range = index > 0 and _RANGE.fullmatch(label)
                begins_range = index + 1 < len(found) and _RANGE.fullmatch(text[end : edges[2 * index + 3]])
                plausible = [day for day in readings if 2000 <= day.year <= today.year + 1]
                if ends_range or begins_range or not plausible or len(re.findall(r"\d", text[start:end])) <= 2:
                    continue
                beside = before.text if before else ""
                above = next(in_column(block, rows[max(at - 3, 0) : at][::-1]), None)
                yield _Mention(plausible, text[start:end], _label(label, beside, above.text if above else ""))


def _label(own: str, beside: str, above: str) -> str:
    if re.search(r"[^\W\d]{2}", own):
        return re.split(r"\d{3}", own.lower())[-1]  # What comes before a number is that number's label.
    labels = (text.lower() for text in (beside, above) if not re.search(r"\d", text))
    return next((label for label in labels if _rank(label) != _UNLABELLED), "")
