"""Schedules: flows that start by the clock."""

import re
from datetime import UTC, datetime
from typing import Any, Self

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator, model_validator

from perdure.spec.clock import TimeZone
from perdure.spec.scalars import Duration, ExternalId, Spec

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_DAY = 86400
# Temporal takes no shorter window.
MIN_CATCH_UP = 10


class Schedule(Spec):
    """Starts a flow by the clock. Give `cron` or `every`."""

    flow: str
    """The flow or role to run."""
    input: Any = {}
    """The run's input. Its templates see `now` and `today` as they were when it was due."""
    cron: str | None = None
    """Minute, hour, day of the month, month and day of the week, such as `30 2 * * mon-fri`, or else `@daily`."""
    every: Duration | None = None
    """An interval of whole seconds, counted from midnight UTC on 1 January 1970. So `1h` is on the hour."""
    timezone: TimeZone | None = None
    """The time zone of `cron`, and of the run. By default it is the app's."""
    user: ExternalId | None = None
    """The end user whom the run is for."""
    catch_up: Duration | None = Field(None, ge=MIN_CATCH_UP)
    """How late a run may still start after an outage. By default a day, or ten times `every` if that is less."""

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, text: str | None) -> str | None:
        if text is None:
            return None
        text = _SHORTHANDS.get(text.strip().lower(), text)
        if len(text.split()) != 5:
            raise ValueError(f"{text!r} must have five fields, such as '30 2 * * *' for 02:30 each day")
        try:
            parsed = CronSim(text, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"{text!r} has a {str(error).lower()}") from None
        for field, most in zip(text.split(), (60, 24, 31, 12, 7), strict=True):
            if any(int(step) > most for step in re.findall(r"/(\d+)", field)):
                raise ValueError(f"{text!r} has a step that is longer than its field; use `every`")
        if min(parsed.days) < 0 or not all(isinstance(day, int) for day in parsed.weekdays):
            raise ValueError(
                f"{text!r} uses L or #, which Temporal lacks; run it more often, and test `today` in the flow"
            )
        return text

    @field_validator("every", mode="before")
    @classmethod
    def _is_not_months(cls, value: object) -> object:
        if isinstance(value, str) and "M" in value:
            raise ValueError("write m for minutes; for months, use `cron`")
        return value

    @model_validator(mode="after")
    def _has_one_clock(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("needs either `cron` or `every`, and not both")
        if self.every is not None and not float(self.every).is_integer():
            raise ValueError("`every` must be a whole number of seconds")
        return self

    @property
    def catch_up_seconds(self) -> float:
        return self.catch_up or min(_DAY, 10 * (self.every or _DAY))

    @property
    def is_at_set_times(self) -> bool:
        """Such a schedule runs once when the clocks change, whether its time is skipped or comes twice."""
        return self.cron is not None and not any(field.startswith("*") for field in self.cron.split()[:2])
