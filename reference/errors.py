"""The error codes, from the catalogue in errors.toml."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reference.markdown import document, table

INTRODUCTION = """
Every error has a `code`, which is stable, and a message, whose wording may change. Decide by the code.

| Where | The code is in |
|---|---|
| A refused HTTP request | `code`, beside `status` and the message in `detail` |
| A turn, a run or a document that failed | `error.code` |
| A flow, after an edge with `outcome: error` | `NODE.error.code` |
| A tool's result, as a model or a middleware hook sees it | `error.code` |
| The Python client | `ApiError.code` |

*HTTP* is the status of a request that is refused with the code. A turn or a run that fails is not a refused request: its
reply has the status `failed`, and the code in `error`. A command prints only the message.

An app's own tools and middleware add codes with `ToolError(code, message)`, and remote tools pass on theirs. Those are not
listed here.
"""


@dataclass(frozen=True)
class ErrorCode:
    topic: str
    meaning: str
    remedy: str
    status: Sequence[int] = ()
    computed: str = ""


def catalogue() -> dict[str, ErrorCode]:
    topics = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {code: ErrorCode(topic, **fields) for topic, codes in topics.items() for code, fields in codes.items()}


def page() -> str:
    rows: dict[str, list[list[str]]] = {}
    for code, entry in catalogue().items():
        statuses = ", ".join(map(str, entry.status))
        rows.setdefault(entry.topic, []).append([f"`{code}`", statuses, entry.meaning, entry.remedy])
    parts = []
    for topic, listed in rows.items():
        parts += [f"## {topic}", table(["Code", "HTTP", "Meaning", "What to do"], sorted(listed))]
    return document("Error codes", INTRODUCTION, *parts)
