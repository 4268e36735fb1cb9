"""Checks of memory schemas and entities."""

import re
from collections.abc import Iterator

from perdure.spec.check.expressions import Expressions
from perdure.spec.check.problems import Problem, Where, bad_schema, unknown
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.memory import MemorySchema
from perdure.spec.version import Version


def data_shape(version: Version, name: str) -> Shape:
    ref = version.app.memory[name].schema_
    return ANY if any(bad_schema((), ref, version)) else Shape(version.schema_of(ref))


def above_memory(where: Where, version: Version, name: str, role: str | None) -> Iterator[Problem]:
    memory = version.app.memory[name]
    level = version.level_of(role)
    if memory.permission_level > level:
        cause = f"Memory {name!r} needs permission level {memory.permission_level}, but is used at level {level}."
        yield Problem(where, cause, "Use a role of that level.")
    if memory.scope == "role" and role is None:
        yield Problem(where, f"Memory {name!r} belongs to a role, and this node has none.", "Name one with `as:`.")


def check_memory(version: Version) -> Iterator[Problem]:
    for name, memory in version.app.memory.items():
        faults = list(bad_schema(("memory", name, "schema"), memory.schema_, version))
        yield from faults or _schema(("memory", name), version, name, memory)
    for name, entity in version.app.entities.items():
        where = ("entities", name)
        yield from unknown((*where, "model"), "model", entity.model, {"default", *version.app.models})
        try:
            if entity.pattern and re.compile(entity.pattern).groups > 1:
                yield Problem((*where, "pattern"), "The pattern has several groups.", "Write all but one as (?:...).")
        except re.error as error:
            yield Problem((*where, "pattern"), f"This is not a regular expression: {error}.", "Correct it.")


def _schema(where: Where, version: Version, name: str, memory: MemorySchema) -> list[Problem]:
    shape = data_shape(version, name)
    problems = list[Problem]()
    if shape.types() != {"object"}:
        return [Problem((*where, "schema"), "A record is an object.", "Write {type: object, properties: ...}.")]
    fields = {field: shape.field(field) or ANY for field in shape.field_names()}
    for part in ("key", "index", "meaning", "rules"):
        for field in getattr(memory, part):
            problems += unknown((*where, part), "field", field, fields)
    for field, rule in memory.rules.items():
        Expressions(fields, problems.append).condition((*where, "rules", field), rule)
    if migration := memory.migrate:
        earlier = {other for other, found in version.app.memory.items() if found.scope == memory.scope} - {name}
        problems += unknown((*where, "migrate"), f"memory of scope {memory.scope}", migration.source, earlier)
        if migration.source in earlier:
            scope = {"old": data_shape(version, migration.source)}
            Expressions(scope, problems.append).value((*where, "migrate", "with"), migration.with_)
    return problems
