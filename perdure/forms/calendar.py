"""Which day a date means when it leaves something out: its year, its month or its week."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

# Where a field's dates lie. A date of birth is "distant", so it needs its year.
Leaning = Literal["future", "past", "distant", "unknown"]
# With no leaning, a date without a year is the one within this many days of today.
NEAR_DAYS = 120
# A check-in that was a few days ago is more likely a slip than a day next year.
SLIP_DAYS = 30


@dataclass(frozen=True)
class Calendar:
    """Each method gives every reading, so only a list of one is an answer."""

    today: date
    leaning: Leaning = "unknown"
    # For the end of a stay or a trip, its start.
    start: date | None = None
    # The date that is being corrected, from which "make it the 6th" takes its month.
    current: date | None = None

    def day_of_year(self, month: int, day: int) -> list[date]:
        base = self.current or self.start or self.today
        days = [found for year in range(base.year - 1, base.year + 2) for found in existing(year, month, day)]
        near = [found for found in days if abs(found - base).days <= NEAR_DAYS]
        if self.current:
            return near or replace(self, current=None).day_of_year(month, day)
        if self.start:
            return [found for found in near if found >= self.start]
        if self.leaning == "unknown":
            return near or days
        chosen = self._on_its_side(days)
        slips = [found for found in near if abs(found - base).days <= SLIP_DAYS and found not in chosen]
        return chosen + slips if chosen else []

    def day_of_month(self, day: int) -> list[date]:
        if self.current:
            return self.in_month(0, day, self.current) if abs(day - self.current.day) <= 15 else []
        return self._on_its_side([found for shift in (-1, 0, 1) for found in self.in_month(shift, day, self.start)])

    def in_month(self, shift: int, day: int, base: date | None = None) -> list[date]:
        base = base or self.today
        year, month = divmod(base.year * 12 + base.month - 1 + shift, 12)
        return existing(year, month + 1, day)

    def weekday(self, weekday: int) -> list[date]:
        base = self.start or self.today
        if self.current or not date.min.year < base.year < date.max.year:
            return []
        ahead = base + timedelta((weekday - base.weekday()) % 7)
        if ahead == base:
            return [base, base + timedelta(7)]
        return self._on_its_side([ahead - timedelta(7), ahead])

    def in_week(self, shift: int, weekday: int) -> date:
        """Weeks begin on Monday."""
        return self.today + timedelta(7 * shift + weekday - self.today.weekday())

    def coming(self, weekday: int) -> date:
        return self.today + timedelta((weekday - self.today.weekday() - 1) % 7 + 1)

    def latest(self, weekday: int) -> date:
        return self.today - timedelta((self.today.weekday() - weekday - 1) % 7 + 1)

    def _on_its_side(self, days: list[date]) -> list[date]:
        if self.start or self.leaning == "future":
            return [day for day in days if day >= (self.start or self.today)][:1]
        if self.leaning == "past":
            return [day for day in days if day <= self.today][-1:]
        return days if self.leaning == "unknown" and len(days) > 1 else []


def existing(year: int, month: int, day: int) -> list[date]:
    with suppress(ValueError):
        return [date(year, month, day)]
    return []
