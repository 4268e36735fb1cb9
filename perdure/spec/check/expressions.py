"""Checks templates and conditions against the shapes of the values that they can see."""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from perdure.spec.app import App
from perdure.spec.check.problems import Problem, Where
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.errors import Fault, suggest
from perdure.spec.templates.language import compiled, condition_source

CALLER = Shape.of_fields(
    {
        "user": {"type": ["string", "null"]},
        "locale": {"type": "string"},
        "timezone": {"type": "string"},
        "attributes": {"type": "object"},
        "message": {},
    }
)
CLOCK = {
    name: Shape({"type": "string", "properties": {field: {"type": "integer"} for field in fields.split()}})
    for name, fields in (("today", "year month day"), ("now", "year month day hour minute second"))
}
_FILTER_TYPES = {
    **dict.fromkeys(("length", "count", "int"), "integer"),
    **dict.fromkeys(("float", "decimal", "round", "abs"), "number"),
    **dict.fromkeys(("string", "lower", "upper", "trim", "join", "title", "tojson", "replace", "format"), "string"),
    "list": "array",
}


def ambient(app: App) -> dict[str, Shape]:
    """What every template sees."""
    known = {name: {"type": ["string", "null"]} for name in app.entities}
    return {"caller": CALLER, "entities": Shape.of_fields(known)}


class Expressions:
    """`explain` gives the cause and fix for a name that exists, but not where it is used."""

    def __init__(
        self,
        scope: Mapping[str, Shape],
        report: Callable[[Problem], None],
        explain: Callable[[str], tuple[str, str] | None] = lambda name: None,
    ) -> None:
        self._scope = scope
        self._report = report
        self._explain = explain
        self._where: Where = ()
        self._free: frozenset[str] = frozenset()
        # Jinja counts lines from the first that is not blank.
        self._blank_lines = 0

    def condition(self, where: Where, source: str) -> None:
        if self.value(where, condition_source(source)).types() == {"string"} and "{{" in source:
            self._problem("This condition is text, which is always true.", "Write one expression, with no {{ }}.")

    def value(self, where: Where, value: Any) -> Shape:
        match value:
            case dict():
                return Shape.of_fields({key: self.value((*where, key), item) for key, item in value.items()})
            case list():
                items = [self.value((*where, index), item) for index, item in enumerate(value)]
                return Shape({"type": "array", "items": Shape.either(items) if items else ANY})
            case str() if "{" in value:
                return self._template(where, value)
        return Shape.of_value(value)

    def _problem(self, cause: str, fix: str, line: int | None = None) -> None:
        self._report(Problem(self._where, cause, fix, line=line and line + self._blank_lines))

    def _template(self, where: Where, source: str) -> Shape:
        self._where = where
        self._blank_lines = source.removesuffix(source.lstrip()).count("\n")
        try:
            program = compiled(source.lstrip())
        except Fault as fault:
            line = fault.__context__.lineno if isinstance(fault.__context__, TemplateSyntaxError) else 1
            self._problem(fault.message, "Correct it, or put literal braces inside {% raw %} and {% endraw %}.", line)
            return ANY
        for name in sorted(program.names - self._scope.keys()):
            cause, fix = self._explain(name) or (f"Unknown name {name!r}.", suggest(name, self._scope))
            uses = (use.lineno for use in program.tree.find_all(nodes.Name) if use.name == name)
            self._problem(cause, fix, min(uses, default=1))
        assigned = {name.name for name in program.tree.find_all(nodes.Name) if name.ctx != "load"}
        self._free = program.names - assigned
        shape = self._shape(program.expression or program.tree)
        return shape if program.expression else Shape.of_type("string")

    def _shape(self, node: nodes.Node) -> Shape:
        match node:
            case nodes.Const(value=value):
                return Shape.of_value(value)
            case nodes.Name(name=name):
                return self._scope.get(name, ANY) if name in self._free else ANY
            case nodes.Getattr(node=base, attr=name) | nodes.Getitem(node=base, arg=nodes.Const(value=str(name))):
                return self._field(base, name)
            case nodes.Getitem(node=base, arg=nodes.Const(value=int())):
                return self._shape(base).item()
            case nodes.Call(node=nodes.Getattr(node=base), args=arguments):
                for part in (base, *arguments):
                    self._shape(part)
                return ANY
            case nodes.Filter(name="default" | "d") | nodes.Test(name="defined" | "undefined"):
                return ANY
            case nodes.CondExpr(test=test, expr1=then, expr2=otherwise):
                self._shape(test)
                return Shape.either([self._shape(then), self._shape(otherwise) if otherwise else ANY])
            case nodes.Compare(expr=left, ops=operands):
                for operand in operands:
                    self._compare(left, operand)
                    left = operand.expr
                return Shape.of_type("boolean")
        return self._result_of(node, [self._shape(child) for child in node.iter_child_nodes()])

    def _result_of(self, node: nodes.Node, parts: list[Shape]) -> Shape:
        match node:
            case nodes.Filter(name=name) if name in _FILTER_TYPES:
                return Shape.of_type(_FILTER_TYPES[name])
            case nodes.Test() | nodes.Not():
                return Shape.of_type("boolean")
            case nodes.Concat():
                return Shape.of_type("string")
            case nodes.Add() | nodes.Sub() | nodes.Div() if parts[0].clashes(parts[1]):
                cause = f"Type mismatch: {node.operator} cannot join {parts[0]} and {parts[1]}."
                self._problem(cause, "Convert one side with | decimal or | string.", node.lineno)
        return ANY

    def _field(self, base: nodes.Expr, name: str) -> Shape:
        shape = self._shape(base)
        if found := shape.field(name):
            return found
        fields = shape.field_names()
        fix = suggest(name, fields) if fields else f"It is of type {shape}, which has no fields."
        self._problem(f"{_spelled(base)} cannot produce a field {name!r}.", fix, base.lineno)
        return ANY

    def _compare(self, left: nodes.Expr, operand: nodes.Operand) -> None:
        shape = self._shape(left)
        if operand.op not in ("in", "notin"):
            others = [operand.expr]
        elif isinstance(operand.expr, nodes.List | nodes.Tuple):
            others = list(operand.expr.items)
        else:
            self._shape(operand.expr)
            return
        names = [value for value in shape.values() or () if isinstance(value, str)]
        is_equality = operand.op in ("eq", "ne", "in", "notin")
        for other in others:
            theirs = self._shape(other)
            if shape.clashes(theirs):
                cause = f"Type mismatch: {_spelled(left)} is of type {shape}, and is compared with type {theirs}."
                self._problem(cause, "Compare values of one type; | decimal and | string convert.", left.lineno)
            elif isinstance(other, nodes.Const) and names and other.value not in (*names, None) and is_equality:
                self._problem(f"{_spelled(left)} is never {other.value!r}.", suggest(other.value, names), left.lineno)


def _spelled(node: nodes.Expr) -> str:
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(node=base, attr=name):
            return f"{_spelled(base)}.{name}"
        case nodes.Getitem(node=base, arg=nodes.Const(value=key)):
            return f"{_spelled(base)}[{key!r}]"
    return "The value"
