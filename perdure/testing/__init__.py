"""Test an app for real: on Temporal, through HTTP, against a model that follows your script."""

from perdure.testing.contexts import tool_context
from perdure.testing.harness import Served, serve, until
from perdure.testing.model import ScriptedModel
from perdure.testing.replay import Difference, replay
from perdure.testing.script import Call, Chunks, Refuse, Say, user_text
from perdure.tools.context import UserFile

__all__ = [
    "Call",
    "Chunks",
    "Difference",
    "Refuse",
    "Say",
    "ScriptedModel",
    "Served",
    "UserFile",
    "replay",
    "serve",
    "tool_context",
    "until",
    "user_text",
]
