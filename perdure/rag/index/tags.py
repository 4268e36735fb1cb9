"""Owners, paths and metadata as the opaque tags that indexes filter by."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from perdure.spec.templates.language import as_text
from perdure.spec.values import Json, digest
from perdure.store.knowledge.documents import Document

_FOLDER_PATTERN = re.compile(r"\^((?:[^\\.^$*+?{}\[\]|()]|\\[^\w])*/)(?:\.\*)?")


@lru_cache(maxsize=50_000)
def _tag(*parts: str | None) -> str:
    return digest(*parts)[:20]


def _folders(path: str) -> list[str]:
    """Outermost first."""
    return [path[: match.end()] for match in re.finditer("/", path)]


def _values(key: str, value: object) -> Iterator[str]:
    """A value matches its text, since forms and query strings have no other type."""
    for item in value if isinstance(value, list) else [value]:
        yield _tag("field", key, as_text(item))


def of_document(document: Document) -> list[str]:
    folders = (_tag("folder", folder) for folder in _folders(document.path))
    return [_tag("owner", document.owner), *folders, *of_fields(document.metadata | {"source": document.path})]


def of_fields(fields: Json) -> list[str]:
    return [tag for key, value in fields.items() for tag in _values(key, value)]


def of_place(*names: str) -> str:
    return _tag("place", *names)


def of_owners(user: str | None) -> list[str]:
    return sorted({_tag("owner", None), _tag("owner", user)})


def of_filter(wanted: Json) -> list[list[str]]:
    return [list(_values(key, value)) for key, value in wanted.items()]


def of_plain_pattern(pattern: str) -> list[list[str]] | None:
    """The scope of a pattern that only names a folder, as most do. None for any other."""
    match = _FOLDER_PATTERN.fullmatch(pattern)
    return [[_tag("folder", re.sub(r"\\(.)", r"\1", match[1]))]] if match else None if pattern else []


def of_paths(is_wanted: Callable[[str], bool], paths: Iterable[str]) -> list[list[str]]:
    """No index filters by regular expression, so a scope becomes the largest whole folders, and single documents."""
    inside: list[str] = []
    outside: list[str] = []
    for path in paths:
        (inside if is_wanted(path) else outside).append(path)
    mixed = {folder for path in outside for folder in _folders(path)}
    tags = set()
    for path in inside if outside else ():
        whole = next((folder for folder in _folders(path) if folder not in mixed), None)
        tags.add(_tag("folder", whole) if whole else _tag("field", "source", path))
    return [sorted(tags)] if outside else []
