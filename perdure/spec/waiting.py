"""How long a `wait` lasts: for a duration, or until a moment."""

import re
from datetime import date, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import PlainValidator, TypeAdapter, ValidationError

from perdure.spec.scalars import MAX_DURATION, Duration
from perdure.spec.values import preview

_DURATION: TypeAdapter[float] = TypeAdapter(Duration)
# Python also reads 20270301 as a date, which here is a number of seconds.
_BEGINS_WITH_A_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ZERO = re.compile(r"0+(?:\.0+)?\s*(?:ms|[smhdw])?")
_YEAR_OR_DAY = re.compile(r"(?:19|20)\d\d(?:\d{4})?")


def _read(value: object) -> float | datetime:
    try:
        if isinstance(value, str) and _BEGINS_WITH_A_DAY.match(value.strip()):
            return datetime.fromisoformat(value.strip())
        if not isinstance(value, bool):
            return 0 if _ZERO.fullmatch(str(value).strip()) else _DURATION.validate_python(value)
    except (ValidationError, ValueError):
        pass
    raise ValueError(
        f"{preview(repr(value), 60)} is not a duration such as 30s or 2d, or a moment such as 2027-03-01T09:00"
    )


def _as_written(value: Any) -> float | str:
    value = value.isoformat() if isinstance(value, date) else value
    if isinstance(value, str) and "{" in value:
        return value
    read = _read(value)
    return value if isinstance(read, datetime) else float(read)


# Seconds, a moment as ISO text, or a template that gives a duration or a moment.
WaitTime = Annotated[float | str, PlainValidator(_as_written, json_schema_input_type=float | str)]


def end_of_wait(value: object, began: float, timezone: str) -> float:
    """A moment with no offset is in `timezone`, and a day alone is its midnight. Raises `ValueError`."""
    if isinstance(value, str) and _YEAR_OR_DAY.fullmatch(value.strip()):
        raise ValueError(f"{value!r} may be a date or seconds. Write it as 2027-03-01, or as {value}s")
    read = _read(value)
    if not isinstance(read, datetime):
        return began + read
    end = read.replace(tzinfo=read.tzinfo or ZoneInfo(timezone)).timestamp()
    if end > began + MAX_DURATION:
        raise ValueError(f"{value} is over ten years ahead")
    return end
