"""The values that a message holds, before it is known which of them are meant, or for which field."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

from perdure.forms import currencies
from perdure.forms.amounts import find_amounts
from perdure.forms.calendar import Calendar
from perdure.forms.fields import Field, range_of
from perdure.forms.folding import lowered
from perdure.forms.form import Form
from perdure.forms.patterns import find_matches
from perdure.forms.spans import Span, longest
from perdure.forms.spoken_dates import find_spoken_dates
from perdure.forms.vocabulary import is_common_word

MAX_CODES = 20
_EMAIL = re.compile(r"(?<![\w.+'-])[\w.+'-]{1,64}@[\w-]+(\.[\w-]+)+", re.ASCII)
_LITERAL_LETTER = re.compile(r"(?<![\\\w\[-])[A-Za-z]")
_POSITIONS = ("first|1st|第一", "second|2nd|第二", "third|3rd|第三", "fourth|4th|第四", "fifth|5th|第五")


@dataclass
class Mention:
    span: Span
    # Its value for each field that could take it. None stands for one that is ambiguous.
    values: dict[str, Any] = field(default_factory=dict)
    # The fields that it suits so well that it needs no question or label. A bare number suits none.
    evident: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Candidate:
    span: Span
    value: Any
    is_evident: bool = True


def find_mentions(form: Form, text: str) -> list[Mention]:
    """In order. Where two overlap the longer stands, so the digits of a date or a code are never an amount."""
    amounts = find_amounts(text)
    dates = find_spoken_dates(lowered(text), Calendar(form.today))
    mentions = {span: Mention(span) for _, span in (*amounts, *dates)}
    for name, each in form.fields.items():
        for candidate in _candidates(form, each, text, amounts):
            mention = mentions.setdefault(candidate.span, Mention(candidate.span))
            mention.values[name] = candidate.value
            if candidate.is_evident:
                mention.evident.add(name)
    return [mentions[span] for span in longest(mentions)]


def _candidates(form: Form, each: Field, text: str, amounts: list[tuple[Decimal | None, Span]]) -> Iterator[_Candidate]:
    match each.kind:
        case "date":
            yield from _dates(form, each, text)
        case "amount":
            yield from _amounts(each, text, amounts)
        case "email":
            yield from (_Candidate(found.span(), found[0].lstrip("'")) for found in _EMAIL.finditer(text))
        case "choice":
            yield from _choices(form, each, text)
            yield from _positions(each, text)
        case "code":
            yield from _codes(each, text)


def known_date(value: object) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(str(value))
    return None


def _dates(form: Form, each: Field, text: str) -> Iterator[_Candidate]:
    pair = range_of([other for other in form.fields.values() if other.kind == "date"])
    start = known_date(form.values.get(pair[0].name)) if pair and pair[1] is each else None
    current = known_date(form.values.get(each.name)) if each.name != form.asked else None
    for days, span in find_spoken_dates(lowered(text), Calendar(form.today, each.leaning, start, current)):
        day = days[0] if len(days) == 1 else None
        is_misplaced = day and (day < form.today if each.leaning == "future" else day > form.today)
        is_evident = each.leaning == "unknown" or (each.leaning != "distant" and not is_misplaced)
        yield _Candidate(span, day.isoformat() if day else None, is_evident)


def _amounts(each: Field, text: str, amounts: list[tuple[Decimal | None, Span]]) -> Iterator[_Candidate]:
    is_count = each.schema["type"] == "integer"
    wanted = currencies.currencies_in(each.about)
    for value, (start, end) in amounts:
        words = text[start:end]
        is_money = currencies.is_money(words)
        # Pounds and 分 also measure other things.
        if is_money and not each.is_money and (is_count or re.search("(?i)pound|分", words)):
            continue
        if wanted and currencies.currencies_in(words) - wanted:
            value = None
        if value is not None and is_money and re.search(r"\bcents\b", each.about):
            value *= 100
        is_whole = value is not None and is_count and value == int(value)
        yield _Candidate((start, end), int(value or 0) if is_whole else value, is_money and each.is_money)


def _choices(form: Form, each: Field, text: str) -> Iterator[_Candidate]:
    for choice in each.schema["enum"]:
        spelled = "[_ -]?".join(map(re.escape, re.split(r"(?<=\w)[_ -](?=\w)", str(choice))))
        # A choice such as "A" or "no" is also a word of ordinary sentences.
        is_common = len(str(choice)) < 2 or is_common_word(str(choice).lower())
        for found in re.finditer(rf"(?i)(?<![a-z\d]){spelled}(?![a-z\d'])", text):
            is_whole = found[0] == text.strip(" .!。")
            if not is_common or (form.asked == each.name and (is_whole or found[0] == choice)):
                exact = found[0] if found[0] in each.schema["enum"] else choice
                yield _Candidate(found.span(), exact, not found[0].isdigit())


def _positions(each: Field, text: str) -> Iterator[_Candidate]:
    """Reads "the second one" by the order in which the question gave the choices, if it gave them all."""
    question = each.question.lower().replace("_", " ")
    names = [re.escape(str(choice).lower().replace("_", " ")) for choice in each.schema["enum"]]
    matches = [re.search(rf"(?<![a-z\d]){name}(?![a-z\d])", question) for name in names]
    places = [match.start() if match else -1 for match in matches]
    if -1 in places or len(set(places)) < len(places):
        return
    offered = [each.schema["enum"][places.index(place)] for place in sorted(places)]
    for words, choice in (*zip(_POSITIONS, offered, strict=False), ("last|最后一", offered[-1] if offered else None)):
        for found in re.finditer(rf"(?i)(?<![a-z\d])(?:the )?(?:{words})(?: one| option|[个种项])?(?![a-z])", text):
            yield _Candidate(found.span(), choice, is_evident=False)


def _codes(each: Field, text: str) -> Iterator[_Candidate]:
    is_evident = bool(_LITERAL_LETTER.search(each.schema["pattern"]))
    return (_Candidate(span, value, is_evident) for value, span in codes_in(each, text))


def codes_in(each: Field, text: str) -> Iterator[tuple[str, Span]]:
    pattern = each.schema["pattern"]
    core = pattern.removeprefix("^").removesuffix("$")
    for found in find_matches(rf"(?i)(?<![a-z\d])(?:{core})(?![-/.]?[a-z\d])", text)[:MAX_CODES]:
        spellings = [found[0], found[0].upper(), found[0].lower()]
        if found[0].isalpha():
            # Six letters fit a booking code, and so does "please".
            spellings = [] if is_common_word(found[0].lower()) else spellings[:1]
        if fitting := next((value for value in spellings if find_matches(pattern, value)), None):
            yield fitting, found.span()
