"""Replies about versions."""

from typing import Literal

from perdure.spec.data.replies import Closed, Number, Status, Usage

VersionStatus = Literal["current", "canary", "retired"]


class VersionView(Closed):
    id: str
    status: VersionStatus
    percent: int
    published_at: Number | None
    published_by: str
    runs: dict[Status, int]
    mean_ms: Number | None
    tokens: int
    usage: Usage


class Stranded(Closed):
    run_id: str
    tool: str
    problem: Literal["gone", "changed"]


class Published(VersionView):
    warnings: list[str]
    stranded: list[Stranded]
