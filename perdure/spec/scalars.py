"""Field types that app.yaml, tools and requests share."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*"
_DURATION = {
    "type": ["number", "string"],
    "description": "Seconds, or text such as 500ms, 30s, 1h30m or 2d.",
    # A field with a description of its own keeps these.
    "examples": ["30s", "1h30m", "2d"],
}


def _seconds(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
        text = value.strip().lower()
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise ValueError(f"{value!r} is not a duration such as 500ms, 30s, 5m, 1h30m or 2d")
        return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    return value


MAX_DURATION = 10 * 365 * 86400
Duration = Annotated[float, Field(gt=0, le=MAX_DURATION), BeforeValidator(_seconds), WithJsonSchema(_DURATION)]
TOP_LEVEL = 5
Level = Annotated[int, Field(ge=0, le=TOP_LEVEL)]
Retries = Annotated[int, Field(ge=0, le=20)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$", max_length=64)]
ExternalId = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", min_length=1, max_length=200)]
FileId = Annotated[str, Field(json_schema_extra={"format": "file"})]
"""The id of an upload. `ask` fills it from an attachment, and a run is refused if the caller has no such file."""


class Spec(BaseModel):
    """A misspelt key is an error, never a silently ignored setting."""

    model_config = ConfigDict(extra="forbid", defer_build=True, use_attribute_docstrings=True)
