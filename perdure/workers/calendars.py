"""A schedule's times, in Temporal's terms.

Temporal reads cron in its own way: it needs both the day of the month and the day of the week to match, and it skips a
time that the clocks jump over. So it is given calendars, which are worked out here as Unix cron would.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange, ScheduleSpec

from perdure.spec.schedules import Schedule

_ANY_DAY = [ScheduleRange(1, 31)]
_ANY_WEEKDAY = [ScheduleRange(0, 6)]
DAYS_AHEAD = 370


def times_of(schedule: Schedule, zone: str, now: datetime) -> ScheduleSpec:
    if schedule.cron is None:
        return ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=schedule.every or 0))])
    calendars = _calendars(CronSim(schedule.cron, now))
    if schedule.is_at_set_times:
        calendars += map(_once, _moved_by_the_clocks(schedule.cron, now.astimezone(ZoneInfo(zone))))
    return ScheduleSpec(calendars=calendars, time_zone_name=zone)


def _ranges(values: Iterable[int]) -> list[ScheduleRange]:
    return [ScheduleRange(value) for value in sorted(set(values))]


def _calendars(cron: CronSim) -> list[ScheduleCalendarSpec]:
    days = _ranges(cron.days)
    weekdays = _ranges(day % 7 for day in cron.weekdays if isinstance(day, int))
    choices = [(days, weekdays)] if cron.day_and else [(days, _ANY_WEEKDAY), (_ANY_DAY, weekdays)]
    return [
        ScheduleCalendarSpec(
            minute=_ranges(cron.minutes),
            hour=_ranges(cron.hours),
            month=_ranges(cron.months),
            day_of_month=of_month,
            day_of_week=of_week,
        )
        for of_month, of_week in choices
    ]


def _moved_by_the_clocks(cron: str, now: datetime) -> Iterator[datetime]:
    """Within the next year, each firing that comes just after a jump, in place of a time that the jump skipped."""
    for ahead in range(-1, DAYS_AHEAD):
        start = datetime.combine(now.date() + timedelta(days=ahead), time(12), now.tzinfo)
        end = start + timedelta(days=1)
        if start.utcoffset() != end.utcoffset():
            firings = CronSim(cron, start)
            for firing in firings:
                if firing > end:
                    break
                if firing.hour not in firings.hours or firing.minute not in firings.minutes:
                    yield firing


def _once(moment: datetime) -> ScheduleCalendarSpec:
    fields = {
        "minute": moment.minute,
        "hour": moment.hour,
        "day_of_month": moment.day,
        "month": moment.month,
        "year": moment.year,
    }
    return ScheduleCalendarSpec(**{name: [ScheduleRange(value)] for name, value in fields.items()}, comment=None)
