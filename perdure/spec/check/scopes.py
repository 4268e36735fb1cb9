"""Checks of a role's `knowledge_scope`, which is a regular expression and is easily taken for a file path."""

import re
from collections.abc import Iterator

from perdure.spec.app import Role
from perdure.spec.check.problems import Problem, Where

_APP_FOLDER = re.compile(r"\^?(?:\./)?knowledge(?:/|$)")
_WILDCARD = re.compile(r"(?:^|/)\*")


def check_scope(where: Where, role: Role) -> Iterator[Problem]:
    scope = role.knowledge_scope or ""
    fix = f"Write a regular expression on document paths, such as {_as_expression(scope)}."
    try:
        re.compile(scope)
    except re.error as error:
        yield Problem(where, f"The knowledge scope is not a regular expression: {error}.", fix)
        return
    if role.knowledge:
        return  # A remote service has paths of its own.
    has_wildcard = bool(_WILDCARD.search(scope))
    if _APP_FOLDER.match(scope):
        cause = f"The scope {scope} names the knowledge/ folder, but its files have paths that begin with /kb/."
        # With no wildcard, it may be meant for documents that were uploaded under such paths.
        yield Problem(where, cause, fix, warning=not has_wildcard)
    elif scope.startswith("^kb/") and "|" not in scope:
        cause = f"The scope {scope} matches no file of the knowledge/ folder, whose paths begin with /kb/."
        yield Problem(where, cause, fix, warning=True)
    elif has_wildcard:
        cause = f"In the scope {scope}, /* means any number of slashes, and not any file in the folder."
        yield Problem(where, cause, fix, warning=True)


def _as_expression(scope: str) -> str:
    """The folder that the scope seems to mean."""
    literal = re.split(r"[^\w/-]", _APP_FOLDER.sub("kb/", scope, count=1).lstrip("^/"))[0]
    return f"^/{literal or 'kb/'}"
