"""The one language of templates and conditions: sandboxed Jinja, strict about unknown names, exact about numbers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal, DecimalException
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.runtime import Context
from jinja2.visitor import NodeTransformer

from perdure.spec.errors import Fault
from perdure.spec.templates.budget import BUDGET, Budget, check_number, spend
from perdure.spec.templates.guards import GuardedEnvironment, Guards
from perdure.spec.values import dumps, preview


class Failed(dict[str, Any]):
    """Stands for a node that failed. It has an `error`, but tests as false and as none: it has no output."""

    def __bool__(self) -> bool:
        return False


class Said(dict[str, Any]):
    """The output of a node that spoke. Inside text, it reads as what was said."""


def as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case Said():
            return str(value["content"])
        case Decimal():
            return f"{value:f}"
        case dict() | list() | bool():
            return dumps(value)
    return str(value)


def _written(value: object) -> str:
    check_number(value)
    text = as_text(value)
    spend(len(text))
    return text


def _exact(value: Any) -> Any:
    return Decimal(repr(value)) if isinstance(value, float) else value


class _Language(GuardedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Keys win, so that `order.items` is the order's items and never the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "/" and isinstance(left, int):
            left = Decimal(left)
        return super().call_binop(context, operator, _exact(left), _exact(right))


class _ExactLiterals(NodeTransformer):
    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        if not isinstance(node.value, float):
            return node
        return nodes.Call(nodes.Name("decimal", "load"), [nodes.Const(repr(node.value))], [], None, None)


def _decimal(value: object) -> Decimal:
    return Decimal(str(value))


def _round(value: object, places: int = 0, method: str = "common") -> Decimal:
    """Halves round up, as on an invoice. Python's own `round` takes them to the even digit."""
    rule = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}[method]
    return _decimal(value).quantize(Decimal(1).scaleb(-places), rule)


def _is_none(value: object) -> bool:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value is None or isinstance(value, Failed)


_FILTERS: dict[str, Callable[..., Any]] = {"tojson": dumps, "decimal": _decimal, "float": _decimal, "round": _round}
LANGUAGE = _Language(_FILTERS, undefined=StrictUndefined, finalize=_written, optimized=False)
LANGUAGE.globals = {"decimal": _decimal, "range": LANGUAGE.globals["range"]}
LANGUAGE.tests["none"] = _is_none


@dataclass(frozen=True)
class Compiled:
    tree: nodes.Template
    # Set where the whole source is one `{{ }}`, whose value then keeps its type.
    expression: nodes.Expr | None
    names: frozenset[str]
    template: Template


@lru_cache(maxsize=20_000)
def compiled(source: str) -> Compiled:
    try:
        tree = LANGUAGE.parse(source.strip())
        expression = _sole_expression(tree)
        runnable = LANGUAGE.parse(source.strip() if expression else source)
        if value := _sole_expression(runnable) if expression else None:
            runnable = nodes.Template([nodes.Assign(nodes.Name("value", "store"), value)])
        runnable = Guards().visit(_ExactLiterals().visit(runnable)).set_lineno(1).set_environment(LANGUAGE)
        template = LANGUAGE.from_string(runnable)
        return Compiled(tree, expression, frozenset(meta.find_undeclared_variables(tree)), template)
    except TemplateSyntaxError as error:
        raise Fault("template_error", f"The template is not valid Jinja: {error.message}") from None
    except RecursionError:
        raise Fault("template_error", "The template is nested too deeply.") from None


def _sole_expression(tree: nodes.Template) -> nodes.Expr | None:
    match tree.body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            return only
    return None


def condition_source(condition: str) -> str:
    return condition if condition.lstrip().startswith("{{") else f"{{{{ {condition} }}}}"


def _defined(value: Any) -> Any:
    """Forces the errors that Jinja defers: undefined values inside lists, and filters that are lazy."""
    match value:
        case Undefined():
            value._fail_with_undefined_error()
        case Failed() | Said():
            return value
        case dict():
            return {key: _defined(item) for key, item in value.items()}
        case list() | tuple() | range() | Iterator():
            return [_defined(item) for item in value]
    if callable(value):
        raise TypeError(f"there is no field {getattr(value, '__name__', value)!r}")
    return value


def evaluate(source: str, scope: Mapping[str, Any]) -> Any:
    program = compiled(source)
    token = BUDGET.set(Budget())
    try:
        if program.expression is None:
            return program.template.render(scope)
        return _defined(vars(program.template.make_module(dict(scope)))["value"])
    except Exception as error:
        raise Fault("template_error", f"Could not evaluate {source.strip()[:200]!r}: {_cause(error)}") from None
    finally:
        BUDGET.reset(token)


def _cause(error: Exception) -> str:
    if isinstance(error, ZeroDivisionError):
        return "it divides by zero."
    if isinstance(error, DecimalException):  # Its own text is only a list of classes.
        return "a value is not a number, or is out of range."
    return preview(str(error), 500)


def render(value: Any, scope: Mapping[str, Any]) -> Any:
    """Evaluates every string in a value from app.yaml. What comes from `scope` is never evaluated."""
    match value:
        case str() if "{" in value:
            return evaluate(value, scope)
        case dict():
            return {key: render(item, scope) for key, item in value.items()}
        case list():
            return [render(item, scope) for item in value]
    return value


def render_text(source: str, scope: Mapping[str, Any]) -> str:
    return as_text(render(source, scope))


def holds(condition: str, scope: Mapping[str, Any]) -> bool:
    return bool(evaluate(condition_source(condition), scope))


def values_in(condition: str, scope: Mapping[str, Any]) -> dict[str, Any]:
    """Each name or dotted path that a condition reads, with its value."""
    found: dict[str, Any] = {}

    def path_of(node: nodes.Node) -> str | None:
        if isinstance(node, nodes.Getattr):
            return (base := path_of(node.node)) and f"{base}.{node.attr}"
        return node.name if isinstance(node, nodes.Name) and node.name in scope else None

    def visit(node: nodes.Node) -> None:
        with suppress(Fault):  # It may be a method, or lie behind a test that failed first.
            if path := path_of(node):
                found[path] = evaluate(condition_source(path), scope)
                return
        for child in node.iter_child_nodes():
            visit(child)

    visit(compiled(condition_source(condition)).tree)
    return found


def names_in(value: Any) -> frozenset[str]:
    """The variables that rendering a value will read."""
    match value:
        case str() if "{" in value:
            return compiled(value).names
        case dict():
            return names_in(list(value.values()))
        case list():
            return frozenset().union(*map(names_in, value))
    return frozenset()
