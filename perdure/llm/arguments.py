"""Taking a model's tool arguments as they were plainly meant, where only their JSON type is wrong."""

from typing import Any

from perdure.llm.output import parse_arguments
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.values import Json, dumps


def as_meant(arguments: Json, parameters: Json) -> Json:
    """Anything that is not plain is left as it is, for validation to refuse."""
    meant: Json = _read(arguments, Shape(parameters))
    return meant


def _read(value: Any, shape: Shape) -> Any:
    if not _forms(value, shape):
        other = _retyped(value)
        # The text "null" may as well be a word.
        value = other if other is not None and _forms(other, shape) else value
    match value, _forms(value, shape):
        case dict(), [only]:
            fields = {name: only.field(name) or ANY for name in value}
            # Null for an optional parameter that takes no null asks for its default.
            unset = {name for name in value if value[name] is None and not _forms(None, fields[name])}
            left_out = unset - set(only.required())
            return {name: _read(item, fields[name]) for name, item in value.items() if name not in left_out}
        case list(), [only] if "prefixItems" not in only.schema:
            return [_read(item, only.item()) for item in value]
    return value


def _forms(value: object, shape: Shape) -> list[Shape]:
    """Those of the shape's alternatives that take a value of this type."""
    own = Shape.of_value(value).types() or set()
    own |= {"number"} if "integer" in own else set()
    return [option for option in shape.options() if own & (option.types() or own)]


def _retyped(value: object) -> Any:
    """A whole number as text, or what a text holds as JSON. A fraction is no id, and "1,200" is no JSON."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        return None
    wrapped = parse_arguments(f'{{"value":{value}}}')
    if wrapped is None or len(wrapped) > 1:
        return None
    inner = wrapped["value"]
    return inner if isinstance(inner, dict | list) or dumps(inner) == value else None
