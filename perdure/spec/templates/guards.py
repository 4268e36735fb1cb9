"""Holds each of Jinja's operations to the budget.

One operation cannot be interrupted. So one that can make much out of little is sized up before it runs, and one whose
time grows faster than its input takes only short inputs. All others are accounted for afterwards.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, cast

from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.visitor import NodeTransformer

from perdure.spec.templates.budget import (
    ITEM_SIZE,
    OverBudget,
    assembled,
    assembled_lazily,
    check_bits,
    check_number,
    check_size,
    check_time,
    made,
    size_of,
    spend,
    timed,
)

Function = Callable[..., Any]

_SEQUENCES = (str, bytes, list, tuple)
_MAX_COMPARISONS = 1_000_000_000
_WIDTHS = r"[-#0 +]*+(\d*+)(?:\.(\d++))?"
_POSITIONAL_FIELD = re.compile(rf"%%|%{_WIDTHS}")
_NAMED_FIELD = re.compile(rf"\){_WIDTHS}(?=[hlL]?[a-zA-Z])")
_STARRED_FIELD = re.compile(r"%[-#0 +]*+\d*+\.?\*")
_DIGITS = re.compile(r"\d+")


def _count(value: object) -> int:
    """A value of the wrong type is left for the operation itself to refuse."""
    return max(value, 0) if isinstance(value, int) else 0


def _text(value: object) -> Any:
    return value if isinstance(value, (str, bytes)) else str(value)


def _percent_size(text: Any, values: Any) -> int:
    text = text.decode("latin-1") if isinstance(text, bytes) else str(text)
    listed = values.values() if isinstance(values, dict) else values if isinstance(values, tuple) else (values,)
    for value in listed:
        check_number(value)
    fields = _POSITIONAL_FIELD.finditer(text)
    size = 0
    if isinstance(values, dict) and "%(" in text:
        fields = _NAMED_FIELD.finditer(text)
        size = text.count("%(") * max(map(size_of, listed), default=0)
    elif _STARRED_FIELD.search(text):
        size = sum(abs(value) for value in listed if isinstance(value, int))
    return size + sum(int(width) for field in timed(fields) for width in field.groups() if width)


def _padded_size(value: Any, width: Any = 0, *_: Any, **named: Any) -> int:
    return _count(named.get("length", width))


def _replaced_size(s: Any, old: Any, new: Any, count: Any = None) -> int:
    text: str = _text(s)
    found = text.count(_text(old))
    if isinstance(count, int) and count >= 0:
        found = min(found, count)
    return len(text) + found * (len(_text(new)) - len(_text(old)))


def _indented_size(s: Any, width: Any = 4, *_: Any, **__: Any) -> int:
    return (len(_text(s).splitlines()) + 1) * (len(width) if isinstance(width, str) else _count(width))


def _filled_size(value: Any, linecount: Any, fill_with: Any = None) -> int:
    return 0 if fill_with is None else int(linecount) * (ITEM_SIZE + size_of(fill_with))


def _translated_size(text: Any, table: Any, *_: Any, **__: Any) -> int:
    replacements = table.values() if isinstance(table, dict) else table or ()
    return len(text) * max(map(size_of, replacements), default=1)


def _short(name: str, value: Any, limit: int) -> int:
    size = size_of(value)
    if size > limit:
        raise OverBudget(f"`{name}` takes at most {limit:,} characters. Use `truncate` first.")
    return size


def _wrapped_size(
    s: Any, width: Any = 79, break_long_words: Any = True, wrapstring: Any = None, *_: Any, **__: Any
) -> int:
    return _short("wordwrap", s, 200_000) * size_of(wrapstring)


def _searched_size(value: Any, chars: Any = None, *_: Any, **named: Any) -> int:
    """Stripping, and searching from the right, may compare each character of one text with each of the other."""
    sought = named.get("sep", chars)
    if sought is not None and len(_text(value)) * size_of(sought) > _MAX_COMPARISONS:
        raise OverBudget("it searches a long text for another long text. Do this work in a tool.")
    return 0


def _encoded_size(text: Any, encoding: Any = "utf-8", *_: Any, **__: Any) -> int:
    return _short(encoding, text, 1000) if re.search("(?i)puny|idna", encoding) else 0


# Each takes the operation's own arguments, and gives about how many characters it would make.
_FILTER_SIZES: dict[str, Callable[..., int]] = {
    "batch": _filled_size,
    "center": _padded_size,
    "format": lambda value, *values, **named: _percent_size(value, named or values),
    "indent": _indented_size,
    "join": lambda value, d="", attribute=None: len(value) * len(_text(d)),
    "pprint": lambda value: _short("pprint", value, 200_000),
    "replace": _replaced_size,
    "slice": lambda value, slices, fill_with=None: _count(slices) * (ITEM_SIZE + size_of(fill_with)),
    "striptags": lambda value: _short("striptags", value, 200_000),
    "trim": _searched_size,
    "urlize": lambda value, *rest, **named: _short("urlize", value, 5000) * (1 + size_of([rest, named])),
    "wordwrap": _wrapped_size,
}
_METHOD_SIZES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill", "to_bytes"), _padded_size),
    **dict.fromkeys(("strip", "lstrip", "rstrip", "rfind", "rindex", "rsplit", "rpartition"), _searched_size),
    **dict.fromkeys(("encode", "decode"), _encoded_size),
    "expandtabs": lambda text, tabsize=8: text.count("\t" if isinstance(text, str) else b"\t") * _count(tabsize),
    "fromkeys": lambda kind, keys, value=None: len(keys) * (ITEM_SIZE + size_of(value)),
    "join": lambda text, items: len(items) * len(text),
    "replace": _replaced_size,
    "translate": _translated_size,
}
# These make nothing, and take the same time for any input.
_FREE_FILTERS = {"attr", "count", "d", "default", "first", "last", "length"}
# These read their input once, an item at a time, and may do much with each.
_ITEM_FILTERS = {"map", "reject", "rejectattr", "select", "selectattr", "sum", "unique"}
# These may give one value many times.
_REPEATING_FILTERS = {"batch", "map", "slice"}
# These make a list of whatever they are given, even of a text.
_LISTING_FILTERS = {"groupby", "join", "list", "slice", "sort"}


def _guarded_filter(name: str, function: Function) -> Function:
    # Jinja passes some filters its context before the value.
    at = 1 if hasattr(function, "jinja_pass_arg") else 0
    size = _FILTER_SIZES.get(name)

    @wraps(function)
    def guarded(*given: Any, **named: Any) -> Any:
        check_time()
        value = given[at]
        rest = given[at + 1 :]
        for argument in (value, *rest, *named.values()):
            check_number(argument)
        if name in _ITEM_FILTERS and value:
            value = timed(value)
        elif name in _LISTING_FILTERS:
            value = list(value) if isinstance(value, Iterator) else value
            check_size(len(value) * ITEM_SIZE)
        if size:
            check_size(size(value, *rest, **named))
        result = function(*given[:at], value, *rest, **named)
        return assembled_lazily(result) if name in _REPEATING_FILTERS else made(result)

    return guarded


def _guarded_remainder_test(function: Function) -> Function:
    """`odd` and its like use `%`, which formats a text."""

    @wraps(function)
    def guarded(value: Any, *rest: Any, **named: Any) -> Any:
        if isinstance(value, (str, bytes)):
            raise TypeError("a text is not a number")
        return function(value, *rest, **named)

    return guarded


def _check_operands(operator: str, left: Any, right: Any) -> None:
    check_number(left)
    check_number(right)
    if operator == "*":
        if isinstance(left, _SEQUENCES):
            check_size(size_of(left) * _count(right))
        elif isinstance(right, _SEQUENCES):
            check_size(size_of(right) * _count(left))
    elif operator == "**" and isinstance(left, int):
        check_bits((left.bit_length() - 1) * _count(right))
    elif operator == "%" and isinstance(left, (str, bytes)):
        check_size(_percent_size(left, right))


def _joined(parts: Iterable[str]) -> str:
    listed = list(parts)
    spend(sum(map(len, listed)))
    return "".join(listed)


class _SizingFormatter(SandboxedFormatter):
    size = 0

    def format_field(self, value: Any, format_spec: str) -> Any:
        check_time()
        check_number(value)
        check_size(sum(map(int, _DIGITS.findall(format_spec))))
        text = super().format_field(value, format_spec)
        self.size += len(text)
        check_size(self.size)
        return text


class GuardedEnvironment(ImmutableSandboxedEnvironment):
    """Runs templates that have been through `Guards`, while a budget is set."""

    intercepted_binops = frozenset("+-*/%") | {"//", "**"}
    concat = staticmethod(_joined)

    def __init__(self, filters: Mapping[str, Function], **options: Any) -> None:
        super().__init__(**options)
        self.filters = {
            name: function if name in _FREE_FILTERS else _guarded_filter(name, function)
            for name, function in {**self.filters, **filters}.items()
        }
        # No template can spell these names.
        self.filters |= {
            "<time>": check_time,
            "<made>": made,
            "<assembled>": assembled,
            "<joined>": lambda parts: _joined(map(str, parts)),
        }
        for name in ("odd", "even", "divisibleby"):
            self.tests[name] = _guarded_remainder_test(cast(Function, self.tests[name]))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _check_operands(operator, left, right)
        result = self.binop_table[operator](left, right)
        return assembled(result) if operator == "+" and isinstance(result, (list, tuple)) else made(result)

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        check_time()
        owner = getattr(function, "__self__", None)
        for argument in (owner, *given):
            check_number(argument)
        if owner is not None and function.__name__ in _METHOD_SIZES:
            given = tuple(list(argument) if isinstance(argument, Iterator) else argument for argument in given)
            # Jinja adds these to calls within loops and blocks, and takes them off again.
            own = {name: value for name, value in named.items() if name not in ("_loop_vars", "_block_vars")}
            check_size(_METHOD_SIZES[function.__name__](owner, *given, **own))
        result = super().call(context, function, *given, **named)
        # What `get` gives was there already.
        return result if isinstance(owner, dict) and function.__name__ == "get" else made(result)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        sandboxed = super().wrap_str_format(value)
        if sandboxed is None:
            return None

        @wraps(sandboxed)
        def guarded(*given: Any, **named: Any) -> str:
            fields = given[0] if value.__name__ == "format_map" and given else named
            _SizingFormatter(self).vformat(value.__self__, given, fields)
            return sandboxed(*given, **named)

        return guarded


def _through(name: str, node: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(node, name, [], [], None, None)


class Guards(NodeTransformer):
    """Adds checks to what Jinja compiles straight to Python: loops, `~`, slices and literal collections."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        in_time = _through("<time>", nodes.Const(None))
        node.body.insert(0, nodes.ExprStmt(in_time))
        if node.test:
            node.test = nodes.And(in_time, node.test)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _through("<joined>", nodes.List(node.nodes))

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        return _through("<made>", node) if isinstance(node.arg, nodes.Slice) else node

    def visit_List(self, node: nodes.List | nodes.Tuple | nodes.Dict) -> nodes.Node:
        self.generic_visit(node)
        items: Sequence[nodes.Node] = node.items
        is_target = getattr(node, "ctx", "load") != "load"
        is_constant = all(isinstance(item, nodes.Const) for item in items)
        return node if is_target or is_constant else _through("<assembled>", node)

    visit_Tuple = visit_Dict = visit_List
