"""Which rows of a table only add up others. A label alone does not tell, since a supplier may be named Total."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_WORDS = (
    r"totals?|totale?s?|totaux|totaal|totalt|sum|summe|summa|somme|suma|soma|gesamt\w*|insgesamt|i alt|yhteensä"
    r"|razem|ogółem|celkem|összesen|toplam|итого|всего|합계"
)
_INTERIM = r"sub-?totals?|zwischensumme|(carried|brought) (forward|fwd)|übertrag"
_MENTION = re.compile(rf"\b({_WORDS}|{_INTERIM})\b|[合总總小][ ]*[计計]|汇总", re.IGNORECASE)
_GRAND = re.compile(r"\W*(grand totals?|total général|gesamt(summe|ergebnis)|[总總]\s*[计計])\W*", re.IGNORECASE)
_BARE = re.compile(rf"\W*({_WORDS})\W*", re.IGNORECASE)
# No one is named so.
_CERTAIN = re.compile(
    r"\W*(grand totals?|sub[- ]?totals?|sous-total|total général|zwischensumme|gesamtsumme|[合总總小]\s*[计計])\W*",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"\W*(average|avg|mean|median|count|min(imum)?|max(imum)?|平均值?)\W*", re.IGNORECASE)
# How many earlier totals are tried as the place where a sum begins, and how many single rows.
MAX_STARTS = 200
# With fewer rows above it, a last row is too often their sum by chance: 10, 20, 30.
MIN_ROWS_FOR_UNNAMED_TOTAL = 3
_NOT_THE_SUM = "is named as a total, but is not the sum of the rows above it."
_UNNAMED_SUM = "is the sum of the rows above it, but is not named as a total."

Column = Sequence[float | None]


@dataclass
class TotalRows:
    """By their positions in the table."""

    found: set[int] = field(default_factory=set)
    # Rows whose label and arithmetic disagree, so that they may be totals or data, each with what is odd about it.
    doubts: dict[int, str] = field(default_factory=dict)


class _Sums:
    """Running sums of the rows that were taken as data so far."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._running = [[0.0] for _ in columns]
        self._starts = [0]
        self.count = 0

    def add(self, rows: range) -> None:
        for column, running in zip(self._columns, self._running, strict=True):
            total = running[-1]
            running += [total := total + (column[at] or 0) for at in rows]
        self.count += len(rows)

    def close(self) -> None:
        self._starts.append(self.count)

    def matches_all(self, row: int) -> list[bool]:
        """For each of the row's numbers, whether it is the sum of all the rows so far."""
        pairs = zip(self._columns, self._running, strict=True)
        return [_agrees(value, sums[-1], self.count) for column, sums in pairs if (value := column[row])]

    def best(self, row: int) -> tuple[float, int]:
        """The largest share of the row's numbers that are sums of the last few rows, and how many rows those are."""
        given = [
            (value, sums) for column, sums in zip(self._columns, self._running, strict=True) if (value := column[row])
        ]
        near = range(max(0, self.count - MAX_STARTS), self.count)
        starts = {0, *self._starts[-MAX_STARTS : bisect_left(self._starts, self.count)], *near}
        shares = [
            (
                sum(_agrees(value, sums[-1] - sums[start], self.count - start) for value, sums in given),
                self.count - start,
            )
            for start in starts
        ]
        matched, size = max(shares)
        return matched / max(1, len(given)), size


def _agrees(stated: float, added: float, rows: int) -> bool:
    """Amounts that are shown to the cent may have been added before they were rounded."""
    return abs(stated - added) <= min(0.005 * (rows + 1), abs(stated) / 1000) + abs(stated) * 1e-12


def _labels(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    """Each row's cells that mention a total. One may also stand in a column of numbers, such as one of years."""
    texts = {cell for row in rows for cell in row if isinstance(cell, str) and not cell.replace(".", "").isdigit()}
    mentions = set(filter(_MENTION.search, texts))
    return [[] if mentions.isdisjoint(row) else [cell for cell in row if cell in mentions] for row in rows]


def find_total_rows(rows: Sequence[Sequence[Any]], numbers: dict[int, Column]) -> TotalRows:
    """`numbers` has the values of each numeric column."""
    words = [at for at in range(max(map(len, rows), default=0)) if at not in numbers]
    labels = _labels(rows)
    plain = [row for row, found in zip(rows[:1000], labels, strict=False) if not found]
    usual = [at for at in words if plain and sum(_has(row, at) for row in plain) >= 0.9 * len(plain)]
    last = max(
        (at for at in range(len(rows))[-20:] if any(c[at] is not None for c in numbers.values())), default=len(rows) - 1
    )
    has_subtotals = sum(map(bool, labels)) > 1
    sums = _Sums(list(numbers.values()))
    totals = TotalRows()
    done = 0
    for at, row in enumerate(rows):
        is_unlabelled = at == last and bool(words) and not any(_has(row, column) for column in words)
        follows_total = at - 1 in totals.found and at > last - 5
        is_summary = follows_total and any(isinstance(cell, str) and _SUMMARY.fullmatch(cell) for cell in row)
        if not (labels[at] or at == last or is_summary):
            continue
        sums.add(range(done, at))
        done = at
        if not (labels[at] or is_unlabelled or is_summary):
            if words and sums.count >= MIN_ROWS_FOR_UNNAMED_TOTAL and set(sums.matches_all(at)) == {True}:
                totals.doubts[at] = _UNNAMED_SUM
            continue
        share, size = sums.best(at)
        # A total leaves out what every other row has.
        is_sparse = sum(_has(row, column) for column in words) < len(usual)
        is_last = at == last or follows_total
        is_bare = any(_BARE.fullmatch(label) for label in labels[at])
        if is_unlabelled:
            is_total = share > 0.5 and size > 1
        elif is_summary or any(_CERTAIN.fullmatch(label) for label in labels[at]) or (is_sparse and (share or is_bare)):
            is_total = True
        elif share:
            is_total = is_last or (share > 0.5 and (size > 1 or has_subtotals))
        else:
            is_total = _heads_rows(at, labels, numbers) or (is_bare and not numbers)
        if not is_total and is_last and (is_sparse or is_bare) and labels[at] and not _names_data(at, labels, totals):
            is_total = True
            totals.doubts |= {} if is_sparse else {at: _NOT_THE_SUM}
        # A pivot table's groups stand among their own rows, and only its grand total shows that they count twice.
        is_grand = at == last and _is_only_grand_total(at, labels) and set(sums.matches_all(at)) == {False}
        if sums.count and (is_grand or (is_sparse and labels[at] and not is_total)):
            totals.doubts[at] = _NOT_THE_SUM
        if is_total:
            totals.found.add(at)
            sums.close()
            done = at + 1
    return totals


def _has(row: Sequence[Any], at: int) -> bool:
    return at < len(row) and row[at] != ""


def _is_only_grand_total(row: int, labels: Sequence[list[str]]) -> bool:
    return any(map(_GRAND.fullmatch, labels[row])) and labels.count(labels[row]) == 1


def _names_data(row: int, labels: Sequence[list[str]], totals: TotalRows) -> bool:
    return any(labels[at] == labels[row] and at not in totals.found for at in range(row))


def _heads_rows(row: int, labels: Sequence[list[str]], numbers: dict[int, Column]) -> bool:
    """Whether it adds up the rows below it: all of them, or those before the next such label."""
    following = next((at for at in range(row + 1, len(labels)) if labels[at]), len(labels))
    spans = [range(row + 1, following), *([[at for at in range(1, len(labels)) if not labels[at]]] if row == 0 else [])]
    given = [(value, column) for column in numbers.values() if (value := column[row])]
    return any(
        len(span) > 1
        and 2 * sum(_agrees(value, sum(column[at] or 0 for at in span), len(span)) for value, column in given)
        > len(given)
        for span in spans
    )
