"""What someone may read of the work and the documents of roles above their permission level."""

import re
from dataclasses import dataclass
from typing import Any

from perdure.spec.app import App
from perdure.spec.version import Version


@dataclass(frozen=True)
class DocumentClearance:
    """A document is withheld if it is in the scope of a higher role, and in that of no role at or below the level."""

    higher: tuple[str, ...] = ()
    within: tuple[str, ...] = ()

    @staticmethod
    def at(app: App, level: int) -> "DocumentClearance":
        scoped = [(r.permission_level, r.knowledge_scope) for r in app.roles.values() if r.knowledge_scope is not None]
        higher = tuple(scope for needed, scope in scoped if needed > level)
        within = tuple(scope for needed, scope in scoped if needed <= level)
        return DocumentClearance(higher, within) if higher else DocumentClearance()

    def allows(self, path: str) -> bool:
        is_higher = any(re.search(scope, path) for scope in self.higher)
        return not is_higher or any(re.search(scope, path) for scope in self.within)


def granted(version: Version, roles: set[str], level: int) -> set[str] | None:
    """The fields that every higher role among these grants to this level. None if no role is higher."""
    higher = [version.app.roles[role] for role in roles if version.level_of(role) > level]
    fields = [{name for name, least in role.grants.items() if level >= least} for role in higher]
    return set.intersection(*fields) if fields else None


def only(value: Any, fields: set[str]) -> Any:
    if isinstance(value, list):
        return [only(item, fields) for item in value] if fields else None
    return ({name: item for name, item in value.items() if name in fields} or None) if isinstance(value, dict) else None
