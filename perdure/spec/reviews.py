"""The kinds of review, and how each can be decided."""

from typing import Literal

Kind = Literal["approval", "outcome_unknown", "undo_failed", "tool_changed", "step_crashed"]
_ON_AN_EFFECT = {"done": "done", "retry": "retry", "failed": "failed"}
# For each kind of review, its decisions and the status that each leads to.
DECISIONS = {
    "approval": {"approve": "approved", "reject": "rejected"},
    "outcome_unknown": _ON_AN_EFFECT,
    "undo_failed": _ON_AN_EFFECT,
    "tool_changed": {"retry": "retry", "failed": "failed"},
    "step_crashed": {"retry": "retry", "failed": "failed"},
}
