"""Finds what is wrong with an app before anything runs."""

from perdure.spec.check.definitions import check_definitions
from perdure.spec.check.flow import FlowCheck
from perdure.spec.check.graph import find_recursion
from perdure.spec.check.memory import check_memory
from perdure.spec.check.problems import Problem
from perdure.spec.check.starts import check_starts
from perdure.spec.check.teams import check_subscribers
from perdure.spec.version import Version

__all__ = ["Problem", "check"]


def check(version: Version) -> list[Problem]:
    problems = [*check_definitions(version), *check_memory(version), *find_recursion(version)]
    problems += check_subscribers(version)
    problems += check_starts(version)
    for name in version.app.flows:
        problems += FlowCheck(version, name).problems()
    return problems
