"""How much time and memory one evaluation of a template may take. Its numbers and lists come from users."""

import sys
from collections.abc import ItemsView, Iterable, Iterator, KeysView, ValuesView
from contextvars import ContextVar
from decimal import Decimal
from time import monotonic, thread_time
from typing import Any, TypeVar

T = TypeVar("T")

MAX_SECONDS = 1
# Room for the largest result that a tool may give.
MAX_CHARACTERS = 40_000_000
MAX_CHARACTERS_IN_ALL = 200_000_000
# As many as Python itself will write out.
MAX_DIGITS = 4300
MAX_BITS = (10**MAX_DIGITS).bit_length()
# What an item of a list counts as, beside its own text.
ITEM_SIZE = 8
_MAX_DECIMAL_BYTES = sys.getsizeof(Decimal("9" * MAX_DIGITS))
_COLLECTIONS = (list, tuple, set, range, KeysView, ValuesView, ItemsView)


class OverBudget(Exception):
    """Not a ValueError or a TypeError, which some of Jinja's filters swallow."""


class Budget:
    __slots__ = ("characters", "look_at", "started")

    def __init__(self) -> None:
        self.characters = 0
        self.started = thread_time()
        # The wall clock is cheaper to read, and processor time cannot run out before it.
        self.look_at = monotonic() + MAX_SECONDS


BUDGET: ContextVar[Budget] = ContextVar("template_budget")


def check_time(_: object = None) -> bool:
    """Counts processor time, so that a busy machine fails no template."""
    budget = BUDGET.get()
    if monotonic() > budget.look_at:
        left = MAX_SECONDS - (thread_time() - budget.started)
        if left <= 0:
            raise OverBudget(f"it takes over {MAX_SECONDS} s. Do this work in a tool.")
        budget.look_at = monotonic() + left
    return True


def timed(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        check_time()
        yield item


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise OverBudget(f"it makes a value of over {MAX_CHARACTERS // 1_000_000} million characters.")


def check_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise OverBudget(f"a number has over {MAX_DIGITS:,} digits.")


def check_number(value: object) -> None:
    if type(value) is int:
        check_bits(value.bit_length())
    elif type(value) is Decimal and (abs(value.adjusted()) > MAX_DIGITS or value.__sizeof__() > _MAX_DECIMAL_BYTES):
        check_bits(MAX_BITS + 1)


def spend(characters: int) -> None:
    check_size(characters)
    budget = BUDGET.get()
    budget.characters += characters
    if budget.characters > MAX_CHARACTERS_IN_ALL:
        raise OverBudget(f"it makes over {MAX_CHARACTERS_IN_ALL // 1_000_000} million characters in all.")


def made(value: T) -> T:
    """Accounts for a value that an operation has just made, without what it holds."""
    if isinstance(value, (str, bytes)):
        spend(len(value))
    elif isinstance(value, (list, tuple, dict)):
        spend(len(value) * ITEM_SIZE)
    else:
        check_number(value)
    return value


def size_of(value: Any) -> int:
    """About how long the value is as text. What it holds twice counts twice, though memory holds it once."""
    size = 0
    pending: list[Iterable[Any]] = [(value,)]
    while pending:
        for item in pending.pop():
            if isinstance(item, (str, bytes)):
                size += len(item)
            elif isinstance(item, int):
                size += item.bit_length() // 3
            elif isinstance(item, Decimal):
                size += len(str(item))
            elif isinstance(item, dict):
                size += len(item) * ITEM_SIZE
                pending += (item.keys(), item.values())
            elif isinstance(item, _COLLECTIONS):
                size += len(item) * ITEM_SIZE
                pending.append(item)
            if size > MAX_CHARACTERS:
                check_size(size)
        if pending:
            check_time()
    return size


def assembled(value: T) -> T:
    """Accounts for a collection that may hold one large value many times."""
    size_of(value)
    return made(value)


def assembled_lazily(items: Iterable[T]) -> Iterator[T]:
    size = 0
    for item in timed(items):
        size += ITEM_SIZE + size_of(item)
        check_size(size)
        yield item
