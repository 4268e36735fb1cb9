"""The numbers in a column, however they were written."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from perdure.formats.grids import is_placeholder

_CODES = "USD|EUR|GBP|CHF|CNY|RMB|JPY|CAD|AUD|NZD|HKD|SGD|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|KRW"
_UNIT = rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺元円%]|{_CODES}|kr\.?|zł|Kč|Rs\.?"
_WRITTEN = re.compile(
    rf"'?(?P<before>[-+( ]*)(?P<first>{_UNIT})?(?P<within>[-+( ]*)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)"
    rf"(?P<close>[- )]*)(?P<last>{_UNIT})?(?P<after>[-) ]*)"
)
# By the decimal mark. Groups are of three digits or, as in India, of two before the last.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?({re.escape(group)}\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d+)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_SAME = str.maketrans("−–’", "--'")
# Credit or debit. Before a whole number, the letters may as well begin a reference.
_SIDE = re.compile(r"(?i)(?<![a-z])(?:[CD]R\.?$|^[CD]R\.?(?=.*[.,]\d\d$))")
_NO_AMOUNT = re.compile(rf"({_UNIT})? *[-—]+ *({_UNIT})?")


@dataclass
class Numbers:
    """A column's cells, read with one decimal mark."""

    # None where a cell is empty, only says that there is no value, or is no number.
    values: list[float | None] = field(default_factory=list)
    # The positions of the cells that are no numbers.
    others: list[int] = field(default_factory=list)
    # Of those that have a currency or a percent sign.
    units: dict[int, str] = field(default_factory=dict)
    # Of those that are marked CR or DR, which their values do not reflect.
    sides: dict[int, str] = field(default_factory=dict)


def _parsed(text: str, mark: str) -> tuple[float, str] | None:
    found = _WRITTEN.fullmatch(text)
    if found is None or not _DIGITS[mark].fullmatch(found["digits"]) or (found["first"] and found["last"]):
        return None
    signs = "".join(found[name] for name in ("before", "within", "close", "after")).replace(" ", "")
    value = float(re.sub(rf"[^\d{mark}eE+-]", "", found["digits"]).replace(mark, "."))
    if signs not in ("", "+", "-", "()") or not math.isfinite(value):
        return None
    unit = found["first"] or found["last"] or ""
    return (-value if signs in ("-", "()") else value) / (100 if unit == "%" else 1), unit


def read_numbers(cells: Sequence[Any], mark: str) -> Numbers:
    numbers = Numbers()
    known: dict[str, tuple[float, str] | None] = {}
    for at, cell in enumerate(cells):
        value = None
        if type(cell) in (int, float):
            value = float(cell)
        elif not isinstance(cell, str):
            numbers.others.append(at)
        elif cell.isascii() and len(cell) < 300 and cell.replace(mark, "", 1).isdigit():
            value = float(cell.replace(mark, "."))
        elif cell:
            text = unicodedata.normalize("NFKC", cell).translate(_SAME).strip()
            if side := _SIDE.search(text):
                numbers.sides[at] = side[0][:2].upper()
                text = _SIDE.sub("", text, count=1).strip() or text
            if text not in known:
                known[text] = _parsed(text, mark)
            if found := known[text]:
                value = found[0]
                if found[1]:
                    numbers.units[at] = found[1]
            elif text and not is_placeholder(text) and not _NO_AMOUNT.fullmatch(text):
                numbers.others.append(at)
        numbers.values.append(value)
    return numbers
