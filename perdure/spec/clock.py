"""Time zones, and the `now` and `today` of templates."""

from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from perdure.spec.errors import suggest


@cache
def _zones() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones() - {"localtime", "Factory"}}


def _known_zone(name: str) -> str:
    if known := _zones().get(name.strip().casefold()):
        return known
    close = suggest(name, _zones().values())
    raise ValueError(
        f"{name!r} is not a time zone such as Europe/Berlin. {close if close.endswith('?') else ''}".strip()
    )


TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_known_zone)]


class Moment(str):
    """A day or a time as ISO text, which is how JSON holds them, so that it compares with a date from any input."""

    FIELDS = ("year", "month", "day", "hour", "minute", "second", "weekday", "isoweekday", "isoformat", "strftime")
    _value: date

    @classmethod
    def of(cls, value: date) -> Self:
        moment = cls(value.isoformat())
        moment._value = value
        return moment

    def __getattr__(self, name: str) -> Any:
        if name not in self.FIELDS:
            raise AttributeError(name)
        return getattr(self._value, name)

    def plus(self, days: int = 0, hours: int = 0, minutes: int = 0) -> "Moment":
        """Days follow the calendar, and hours the clock, also across a change to summer time."""
        value = self._value + timedelta(days=int(days))
        if isinstance(value, datetime):
            later = value.astimezone(UTC) + timedelta(hours=float(hours), minutes=float(minutes))
            return self.of(later.astimezone(value.tzinfo))
        if hours or minutes:
            raise ValueError("a day has no hours; use now.plus")
        return self.of(value)


def clock_names(now: datetime) -> dict[str, Moment]:
    return {"now": Moment.of(now.replace(microsecond=0)), "today": Moment.of(now.date())}
