"""What the checker reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from perdure.spec.errors import suggest
from perdure.spec.nodes import SchemaRef
from perdure.spec.schemas import schema_fault
from perdure.spec.tools import Terms
from perdure.spec.version import Version

# Keys and list positions within app.yaml, or ("tools", name) for a tool's definition.
Where = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    where: Where
    cause: str
    fix: str
    warning: bool = False
    # In a template, the line of its own text.
    line: int | None = None
    # The kind and the name of something that is not defined, for the loader to look for in the app's code.
    missing: tuple[str, str] | None = None


def unknown(where: Where, kind: str, name: str | None, known: Iterable[str]) -> Iterator[Problem]:
    if name is not None and name not in known:
        yield Problem(where, f"Unknown {kind} {name!r}.", suggest(name, known), missing=(kind, name))


def bad_schema(where: Where, ref: SchemaRef | None, version: Version) -> Iterator[Problem]:
    if isinstance(ref, str):
        if ref not in version.schemas:
            fix = "Define a class of that name in tools.py, or write a JSON Schema here."
            yield Problem(where, f"Unknown Pydantic model {ref!r}.", fix, missing=("Pydantic model", ref))
    elif ref is not None and (fault := schema_fault(ref)):
        yield Problem(where, f"This is not a valid JSON Schema: {fault}.", "Write one such as {type: number}.")


def missing_deadline(where: Where, terms: Terms) -> Iterator[Problem]:
    if (terms.escalate_to or terms.default) and not terms.due:
        yield Problem(where, "The review says what happens at its deadline, but has none.", "Add `due`.")


def above_level(where: Where, version: Version, tool: str, role: str | None) -> Iterator[Problem]:
    needed = version.tools[tool].min_permission
    level = version.level_of(role)
    if needed > level:
        holder = f"role {role!r} has level {level}" if role else "a node with no role has level 0"
        fix = f"Raise permission_level of {role!r}, or remove the tool." if role else "Name a role with `as:`."
        yield Problem(where, f"Tool {tool!r} needs permission level {needed}, but {holder}.", fix)
