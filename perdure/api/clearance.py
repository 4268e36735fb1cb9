"""What a reader may see of work that was done at a higher permission level."""

from typing import Any

from perdure.spec.version import Version


def granted(version: Version, roles: set[str], level: int) -> set[str] | None:
    """The fields that every higher role among these grants to this level. None if no role is higher."""
    higher = [version.app.roles[role] for role in roles if version.level_of(role) > level]
    fields = [{name for name, least in role.grants.items() if level >= least} for role in higher]
    return set.intersection(*fields) if fields else None


def only(value: Any, fields: set[str]) -> Any:
    if isinstance(value, list):
        return [only(item, fields) for item in value] if fields else None
    return ({name: item for name, item in value.items() if name in fields} or None) if isinstance(value, dict) else None
