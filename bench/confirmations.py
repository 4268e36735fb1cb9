"""How many agreements are taken as a yes, and how many refusals are.

python -m bench.confirmations FILE

Each line of the file is a JSON object with the `question`, the `reply`, and whether the reply `agrees`.
"""

import json
import random
import sys
from collections import Counter
from pathlib import Path

from perdure.forms.agreement import read_agreement


def halves(path):
    """No reply of the second half was in view when the rules were written."""
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    random.Random(18).shuffle(rows)
    middle = len(rows) // 2
    return {"development": rows[:middle], "held out": rows[middle:]}


def verdicts(rows, agrees):
    return Counter(read_agreement(row["reply"], row["question"]).verdict for row in rows if row["agrees"] == agrees)


if __name__ == "__main__":
    for name, rows in halves(Path(sys.argv[1])).items():
        for label, agrees in (("agreements", True), ("refusals", False)):
            counts = verdicts(rows, agrees)
            print(
                f"{name}: {counts['yes'] / counts.total():.1%} of {counts.total()} {label} read as yes, {dict(counts)}"
            )
