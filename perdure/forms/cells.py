"""A spreadsheet's row as the values of a schema. A cell that could mean two things is refused."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Any

from perdure.forms.amounts import find_amounts
from perdure.forms.booleans import read_boolean
from perdure.forms.currencies import currencies_in
from perdure.forms.dates import find_dates
from perdure.forms.fields import Field
from perdure.spec.errors import Invalid
from perdure.spec.schemas import fields_of
from perdure.spec.values import Json

_NUMBER = re.compile(r"[\d.,\s-]")
# In a chat 1,200 is a thousand and more. In a file, that depends on where it was saved.
_EITHER_MARK = re.compile(r"\D*[1-9]\d{0,2},\d{3}\D*")
_EXPECTED = {"amount": "one sure number", "boolean": "yes or no", "date": "one sure date, such as 2027-03-01"}


def read_cells(cells: Mapping[str, str], schema: Json, besides: Collection[str | None] = ()) -> Json:
    """A column matches its field in any letter case, and with spaces for underscores. An empty cell is left out.

    `besides` are the texts that the row is known to hold for another purpose.
    """
    fields = _fields(schema)
    unfilled = fields.keys() - set(map(_loosely, cells))
    values = {}
    for column, text in cells.items():
        field = fields.get(_loosely(column))
        if not text.strip():
            continue
        # It may be that field under another name, whose default would then be used in silence.
        if field is None and unfilled and text not in besides:
            names = ", ".join(sorted(fields[name].name for name in unfilled))
            raise Invalid([(column, f"is no field. Rename or remove it, or add a column for each of: {names}")])
        values[field.name if field else column] = _value(field, text.strip()) if field else text.strip()
    return values


def mixed_currencies(rows: Iterable[Mapping[str, str]], schema: Json) -> list[str]:
    """The columns of amounts that name several currencies, which the numbers alone would not tell apart."""
    amounts = {name for name, field in _fields(schema).items() if field.kind == "amount"}
    units: dict[str, set[str]] = defaultdict(set)
    for cells in rows:
        for column, text in cells.items():
            if _loosely(column) in amounts:
                units[column].add(_NUMBER.sub("", text))
    return [
        column
        for column, texts in units.items()
        if len({frozenset(currencies_in(t)) for t in texts} - {frozenset()}) > 1
    ]


def _fields(schema: Json) -> dict[str, Field]:
    return {_loosely(name): Field(name, field) for name, field in fields_of(schema).items()}


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _value(field: Field, text: str) -> Any:
    value: object
    match field.kind:
        case "amount":
            value = next((amount for amount, span in find_amounts(text) if span == (0, len(text))), None)
            value = None if _EITHER_MARK.fullmatch(text) else value
        case "boolean":
            value = {"1": True, "0": False}.get(text, read_boolean(field, text))
        case "date":
            found = [days for days, span in find_dates(text, date.today()) if span == (0, len(text))]
            # A row has no today, so a date needs its year.
            is_sure = found and len(set(found[0])) == 1 and re.search(r"\d{4}", text)
            value = found[0][0].isoformat() if is_sure else None
        case "choice":
            return next((each for each in field.schema["enum"] if str(each).casefold() == text.casefold()), text)
        case _:
            return text
    if value is None:
        raise Invalid([(field.name, f"{text[:100]!r} is not {_EXPECTED[field.kind]}")])
    return value
