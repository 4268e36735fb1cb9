"""Checks of a role's guards."""

from collections.abc import Iterator

from perdure.spec.app import OUT_OF_SCOPE, Role
from perdure.spec.check.problems import Problem, Where, unknown
from perdure.spec.check.shapes import Shape
from perdure.spec.guards import Guard
from perdure.spec.version import Version


def check_guards(where: Where, version: Version, role: Role) -> Iterator[Problem]:
    for side, guards in (("input", role.guards.input), ("output", role.guards.output)):
        for position, guard in enumerate(guards):
            at = (*where, "guards", side, position)
            yield from _names(at, version, guard)
            if side == "input" and guard.then == "retry":
                yield Problem((*at, "then"), "A message cannot be tried again.", "Use `reply` or `handover`.")


def _names(where: Where, version: Version, guard: Guard) -> Iterator[Problem]:
    yield from unknown((*where, "model"), "model", guard.model, {"default", *version.app.models})
    yield from unknown((*where, "intents"), "classifier", guard.intents, version.app.intents)
    if guard.intents in version.examples:
        known = {OUT_OF_SCOPE, *version.intents_of(guard.intents)}
        for intent in guard.block:
            yield from unknown((*where, "block"), "intent", intent, known)
    yield from unknown((*where, "tool"), "tool", guard.tool, version.tools)
    if tool := version.tools.get(guard.tool or ""):
        parameters = Shape(tool.parameters)
        is_plain = tool.effect == "read" and not (tool.builtin or tool.approval or tool.confirm)
        takes_text = "text" in parameters.field_names() and set(parameters.required()) <= {"text"}
        # True could mean "allowed" as well as "tripped".
        gives_cause = (Shape(tool.returns).types() or set()) <= {"string", "null"}
        if not (is_plain and takes_text and gives_cause):
            fix = 'Write it as `@tool(effect="read") def name(text: str) -> str | None`, returning what is wrong.'
            yield Problem((*where, "tool"), f"Tool {tool.name!r} cannot serve as a guard.", fix)
