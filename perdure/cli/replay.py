"""`perdure replay`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from perdure.cli.chat import printable
from perdure.client import Client
from perdure.spec.errors import Fault
from perdure.spec.values import digest, encode


def export_cases(client: Client, folder: Path, conversations: Sequence[str], runs: Sequence[str]) -> None:
    wanted = [("conversation", name) for name in conversations] + [("run", name) for name in runs]
    if not wanted:
        raise Fault("bad_input", "Name at least one --conversation or --run.")
    folder.mkdir(parents=True, exist_ok=True)
    for kind, name in wanted:
        case = client.call("GET", f"/v1/{kind}s/{quote(name, safe='')}/export")
        stem = name if re.fullmatch(r"[a-z0-9_-]{1,100}", name) else digest(name)
        (path := folder / f"{kind}-{stem}.json").write_bytes(msgspec.json.format(encode(case)) + b"\n")
        print(path)


def run_cases(app: Path, cases: Sequence[Path]) -> None:
    from perdure.testing.replay import case_files, replay

    differences = replay(app, *cases)
    for difference in differences:
        print(printable(str(difference)))
    total = len(case_files(cases))
    print(f"{total - len({difference.case for difference in differences})} of {total} cases decide as they did.")
    sys.exit(1 if differences else 0)
