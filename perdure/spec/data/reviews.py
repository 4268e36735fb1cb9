"""The kinds of review, and how each can be decided."""

from typing import Any, Literal

from msgspec import Struct, field

from perdure.spec.values import Json

Word = Literal["approve", "reject", "defer", "done", "retry", "failed"]
Kind = Literal["approval", "handover", "outcome_unknown", "undo_failed", "tool_changed", "step_crashed", "already_done"]
_ON_AN_EFFECT = {"done": "done", "retry": "retry", "failed": "failed"}
# For each kind of review, its decisions and the status that each leads to.
DECISIONS = {
    "approval": {"approve": "approved", "reject": "rejected"},
    "handover": {"approve": "approved", "reject": "rejected"},
    "outcome_unknown": _ON_AN_EFFECT,
    "undo_failed": _ON_AN_EFFECT,
    "already_done": _ON_AN_EFFECT,
    "tool_changed": {"retry": "retry", "failed": "failed"},
    "step_crashed": {"retry": "retry", "failed": "failed"},
}


class Decision(Struct, kw_only=True):
    decision: Word
    # None where Perdure decided.
    by: str | None
    edits: Json = field(default_factory=dict)
    # With `done`: what the tool returned.
    result: Any = None
    comment: str | None = None
    # That of the values which its maker saw.
    revision: int | None = None
    at: float = 0
    # The values were changed afterwards, so it no longer counts.
    void: bool = False


class Comment(Struct, omit_defaults=True):
    id: str
    by: str
    text: str
    at: float
    # It came with this decision, which was refused.
    not_taken: Word | None = None
