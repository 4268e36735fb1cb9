"""Checks of the flows that start by themselves: on a schedule, or when another has ended."""

from collections.abc import Iterator
from typing import Any

from perdure.spec.check.expressions import CLOCK, Expressions
from perdure.spec.check.problems import Problem, Where, unknown
from perdure.spec.errors import Invalid
from perdure.spec.nodes import AskNode
from perdure.spec.schedules import Schedule
from perdure.spec.schemas import schema_fault, validate
from perdure.spec.values import dumps
from perdure.spec.version import Version

_GIVEN_TO_FINALLY = ("run_id", "flow", "status", "input", "output", "error")


def check_starts(version: Version) -> Iterator[Problem]:
    for name, schedule in version.app.schedules.items():
        yield from _schedule(("schedules", name), version, schedule)
    for name, flow in version.app.flows.items():
        if flow.finally_:
            yield from _finally(("flows", name, "finally"), version, name, flow.finally_)


def _asks(version: Version, flow: str) -> bool:
    return any(isinstance(node, AskNode) for node in version.flows[flow].nodes.values())


def _unstartable(where: Where, version: Version, name: str) -> list[Problem]:
    problems = list(unknown(where, "flow or role", name, version.app.flows.keys() | version.app.roles.keys()))
    if not problems and _asks(version, name):
        return [Problem(where, f"Flow {name!r} asks questions, so it can only run in a conversation.", "Name another.")]
    return problems


def _input_schema(version: Version, flow: str) -> dict[str, Any]:
    """Empty for one that is missing or broken, which its own flow reports."""
    ref = version.flows[flow].input
    schema = version.schemas.get(ref, {}) if isinstance(ref, str) else ref or {}
    return {} if schema_fault(schema) else schema


def _schedule(where: Where, version: Version, schedule: Schedule) -> list[Problem]:
    if problems := _unstartable((*where, "flow"), version, schedule.flow):
        return problems
    where = (*where, "input")
    Expressions(CLOCK, problems.append).value(where, schedule.input)
    schema = _input_schema(version, schedule.flow)
    given = schedule.input if isinstance(schedule.input, dict) else {}
    # What a template gives is known only when it runs.
    unknown_yet = {name for name, value in given.items() if "{{" in dumps(value) or "{%" in dumps(value)}
    loosened = schema | {"properties": schema.get("properties", {}) | dict.fromkeys(unknown_yet, True)}
    try:
        if not isinstance(schedule.input, str):
            validate(loosened, schedule.input)
    except Invalid as error:
        problems.append(
            Problem(
                where,
                f"This does not fit the input of {schedule.flow!r}: {error.message}",
                "Give the fields that the flow needs.",
            )
        )
    return problems


def _finally(where: Where, version: Version, name: str, last: str) -> Iterator[Problem]:
    if _asks(version, name):
        cause = "A flow that asks questions has no sure end, since the user may never answer."
        yield Problem(where, cause, "Move the work after the questions into a sub-flow, and give that the `finally`.")
    if problems := _unstartable(where, version, last):
        yield from problems
    elif missing := [
        field for field in _input_schema(version, last).get("required", ()) if field not in _GIVEN_TO_FINALLY
    ]:
        yield Problem(where, f"Flow {last!r} needs {missing[0]!r}.", f"It is given {', '.join(_GIVEN_TO_FINALLY)}.")
