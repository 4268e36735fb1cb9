"""A spreadsheet's row as the values of a schema. A cell that could mean two things is refused."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from perdure.forms.amounts import find_amounts
from perdure.forms.booleans import read_boolean
from perdure.forms.dates import find_dates
from perdure.forms.fields import Field
from perdure.spec.errors import Invalid
from perdure.spec.schemas import fields_of
from perdure.spec.values import Json

_EXPECTED = {"amount": "one sure number", "boolean": "yes or no", "date": "one sure date, such as 2027-03-01"}


def read_cells(cells: Mapping[str, str], schema: Json) -> Json:
    """A column matches its field in any letter case, and with spaces for underscores. An empty cell is left out."""
    fields = {_loosely(name): Field(name, field) for name, field in fields_of(schema).items()}
    values = {}
    for column, text in cells.items():
        field = fields.get(_loosely(column), Field(column, {}))
        if text.strip():
            values[field.name] = _value(field, text.strip())
    return values


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _value(field: Field, text: str) -> Any:
    value: object
    match field.kind:
        case "amount":
            value = next((amount for amount, span in find_amounts(text) if span == (0, len(text))), None)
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
