"""Receipts' totals beside their labels, and which of the wrong ones would pass for sure.

python -m bench.receipts FOLDER

The folder holds scans, and `labels.jsonl` with each one's `file` and `total`.
"""

import json
import re
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

from perdure.toolkit.receipts import understand
from perdure.toolkit.receipts.pages import read_rows

if __name__ == "__main__":
    folder, counts = Path(sys.argv[1]), Counter()
    for label in map(json.loads, (folder / "labels.jsonl").read_text().splitlines()):
        receipt = understand(read_rows((folder / label["file"]).read_bytes()))
        right, sure = receipt.total == Decimal(re.sub(r"[^\d.]", "", label["total"])), receipt.confidence >= 0.9
        counts.update(receipts=1, right=right, sure=sure, sure_and_wrong=sure and not right)
        if sure and not right:
            print(f"{label['file']}: read {receipt.total}, labelled {label['total']}")
    print(dict(counts))
