"""Who issued a receipt or an invoice: the seller, and never the buyer."""

import re
from itertools import islice

from perdure.formats.layout.geometry import LABELLED, Text, type_size
from perdure.toolkit.receipts.rows import Row, in_column

TOP_ROWS = 8
_COMPANY = re.compile(
    r"(?i)\b(\w*bhd|s/b|berhad|enterprise|trading|ltd|limited|inc|llc|llp|plc|corp|gmbh|plt|pte|pty"
    r"|b\.v|(?-i:AG|SAS|SARL)|resto?[a-z]+)\b|公司"
)
_NOT_A_NAME = re.compile(
    r"(?i)receipt|invoice|welcome|copy|cash bill|发票|\S@\S|www\.|^page \d|^factu|^rechnung|^\(|^(description|date)\b"
)
_SELLER = re.compile(
    r"(?i)(?:^(?:seller|supplier|vendor|merchant|service provider|(?:bill(?:ed)? )?from)\s*(?::|$)"
    r"|\b(?:sold|issued|supplied) by\b\s*:?)\s*(.*)"
)
_PAYEE = re.compile(r"(?i)\b(?:payable to|in favou?r of|remit to|pay to)\b\s*:?\s*(.*)")
_BUYER = re.compile(
    r"(?i)^(?:(?:bill|ship|sold|deliver|invoice|issue)\w* to\b|(?:billing|shipping|delivery) address"
    r"|attn\b|factuuradres|(?:to|for|customer|client|buyer|guest)(?: name| details)?\s*(?::|$))"
)
_STREET = re.compile(r"(?i)^\d+\w?,? +[a-z]|\b(street|road|avenue|lane|jalan|suite|box)\b")


def find_merchant(rows: list[Row]) -> str | None:
    # A Chinese invoice names the buyer first, and then the seller.
    if named := [name for row in rows for name in re.findall(r"名\s*称\s*[:：]\s*(\S{4,})", row.text)]:
        return str(named[-1])
    buyers = _buyers(rows)
    names = [
        (at, block)
        for at, row in enumerate(rows)
        for block in row.blocks()
        if _is_name(block.text) and block.text not in buyers
    ]
    top = [(at, block) for at, block in names if at < TOP_ROWS]
    capitals = [block.text for _, block in top if block.text.isupper()]
    is_scan = any(row.score < 1 for row in rows)
    size = type_size(block for _, block in top)
    largest = [block.text for _, block in top if block.height > 1.25 * size and block.text.isupper()]
    likely = (
        _labelled(rows, _SELLER)
        or [block.text for _, block in top if _COMPANY.search(block.text)]
        or _labelled(rows, _PAYEE)
        or (capitals if is_scan else [])
        or largest
        or [block.text for at, block in top if _heads_address(block, rows[at + 1 : at + 3])]
        or [block.text for _, block in names if not is_scan and _COMPANY.search(block.text) and len(block.text) < 60]
        or [block.text for _, block in top]
    )
    return re.sub(r"\s*\([^)]*\d[^)]*\)?| [-|•·] .*\d.*", "", likely[0]).strip(" ,") if likely else None


def _is_name(text: str) -> bool:
    return len(re.findall(r"[^\W\d]", text)) > 3 and not (
        _NOT_A_NAME.search(text) or text.endswith(":") or (LABELLED.match(text) and not _COMPANY.search(text))
    )


def _heads_address(block: Text, below: list[Row]) -> bool:
    following = next(in_column(block, below), None)
    return following is not None and bool(_STREET.search(following.text)) and not _STREET.search(block.text)


def _buyers(rows: list[Row]) -> set[str]:
    """The texts that stand beside or under a label such as "Bill to"."""
    texts = set()
    for at, row in enumerate(rows):
        blocks = row.blocks()
        for block, beside in zip(blocks, [*blocks[1:], None], strict=True):
            if label := _BUYER.match(block.text):
                is_bare = not re.search(r"\w", re.sub("(?i)address", "", block.text[label.end() :]))
                under = [other.text for other in islice(in_column(block, rows[at + 1 : at + 7]), 3 if is_bare else 0)]
                texts |= {block.text, *under}
                if beside and is_bare and beside.left - block.right < 6 * block.height:
                    texts.add(beside.text)
    return texts


def _labelled(rows: list[Row], pattern: re.Pattern[str]) -> list[str]:
    """The names that follow a label, beside it or under it."""
    names = []
    for at, row in enumerate(rows):
        blocks = row.blocks()
        for index, block in enumerate(blocks):
            if label := pattern.search(block.text):
                beside = [
                    other for other in blocks[index + 1 : index + 2] if other.left - block.right < 6 * block.height
                ]
                near = [other.text for other in (*beside, *in_column(block, rows[at + 1 : at + 5]))]
                texts = [label[1]] if label[1] else near
                names += [text for text in texts if _is_name(text) and not text[0].islower() and not _BUYER.match(text)]
    return names
