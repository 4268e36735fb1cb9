"""Which field each value of a message is for. Nothing is placed unless every word of the message is accounted for."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from perdure.forms.fields import range_of
from perdure.forms.form import Form, Reading
from perdure.forms.mentions import Mention, known_date
from perdure.forms.tokens import Token

CORRECTING = {"correction", "change", "instead", "sorry"}


class _Unaccounted(Exception):
    """The message holds something that the rules cannot explain."""


@dataclass
class _Value:
    mention: Mention
    # The fields that it may still be for.
    fields: list[str]
    is_labelled: bool = False
    # The words before it, of "not", "from" and "to".
    marks: set[str] = field(default_factory=set)


def place(form: Form, tokens: list[Token]) -> Reading | None:
    """None if the rules cannot account for the message."""
    try:
        return _Placing(form, tokens).reading()
    except _Unaccounted:
        return None


class _Placing:
    def __init__(self, form: Form, tokens: list[Token]) -> None:
        self._form = form
        self._tokens = tokens
        self._roles = {token.role for token in tokens}
        self._markers = self._roles & CORRECTING
        self._values = {
            at: _Value(token.mention, list(token.mention.values)) for at, token in enumerate(tokens) if token.mention
        }
        self._reading = Reading(plain="request" not in self._roles)

    def reading(self) -> Reading:
        self._check_words()
        self._mark_values()
        unused = self._attach_labels()
        values = list(self._values.values())
        withdrawn = [value for value in values if self._is_withdrawn(value)]
        meant = [value for value in values if not any(value is other for other in withdrawn)]
        # "Change the suite" names the old value.
        if "change" in self._roles and meant and not any("to" in value.marks for value in meant):
            raise _Unaccounted
        self._apply_ranges(meant)
        replaced = [name for value in withdrawn for name in self._holders(value)]
        for value in meant:
            self._put(value, replaced)
        for name in replaced:
            if name not in self._reading.values:
                self._reading.unclear.setdefault(name, "correction")
        for label in unused:
            self._explain(label)
        if withdrawn and not meant and not self._reading.unclear:
            raise _Unaccounted
        self._check_order()
        return self._reading

    def _check_order(self) -> None:
        """A stay that ends before it starts was misread, as when "in 3 days" is counted from its start."""
        reading = self._reading
        pair = range_of([each for each in self._form.fields.values() if each.kind == "date"])
        if pair and {each.name for each in pair} & reading.values.keys() and pair[0].name not in reading.unclear:
            start, end = (known_date((self._form.values | reading.values).get(each.name)) for each in pair)
            if start and end and end < start:
                reading.values.pop(pair[1].name, None)
                reading.unclear[pair[1].name] = "date"

    def _check_words(self) -> None:
        is_request = bool(self._roles & {"request", "change", "correction"})
        if "unknown" in self._roles or ("question mark" in self._roles and not is_request):
            raise _Unaccounted
        # "5 is wrong" and "5, no wait" take the value back.
        if self._values and any(token.role == "correction" for token in self._tokens[max(self._values) :]):
            raise _Unaccounted

    def _mark_values(self) -> None:
        marks: set[str] = set()
        negated = False
        for at, token in enumerate(self._tokens):
            if token.role in ("not", "from", "to"):
                marks.add(token.role)
            elif token.role == "and" and negated:
                marks.add("not")
            elif at in self._values:
                self._values[at].marks = marks
                negated = "not" in marks
                marks = set()
            elif token.role == "pause":
                if marks:
                    raise _Unaccounted
                negated = False
        if marks:
            raise _Unaccounted

    def _attach_labels(self) -> list[Token]:
        """Gives each label to the value beside it, as in "2 guests" and "guests: 2". Returns those that have none."""
        unused = []
        for at, token in enumerate(self._tokens):
            if token.role != "label":
                continue
            before = self._beside(at, -1)
            after = self._beside(at, 1)
            # In "2 guests 3 nights", the 3 has a label of its own.
            if after is not None and before is not None and self._has_label_after(after):
                after = None
            chosen = before if after is None else after
            if chosen is not None:
                value = self._values[chosen]
                value.fields = [name for name in value.fields if name in token.fields]
                value.is_labelled = True
            elif (counted := self._values.get(at - 1)) and not token.fields & set(counted.fields):
                # "2 rooms" is not a number of guests.
                if not counted.mention.evident and not counted.is_labelled:
                    raise _Unaccounted
                unused.append(token)
            else:
                unused.append(token)
        return unused

    def _beside(self, at: int, step: int) -> int | None:
        """The place of the next value on one side, if the label at `at` could be its."""
        fields = self._tokens[at].fields
        skipped = ("not", "from", "to", "change", "correction", "instead", "label") if step > 0 else ()
        at += step
        while 0 <= at < len(self._tokens) and self._tokens[at].role in skipped:
            at += step
        value = self._values.get(at)
        return at if value and fields & set(value.fields) and not (value.is_labelled and step < 0) else None

    def _has_label_after(self, at: int) -> bool:
        following = self._tokens[at + 1 : at + 2]
        return bool(following and following[0].fields & set(self._values[at].fields))

    def _is_withdrawn(self, value: _Value) -> bool:
        """Whether it is the old value of "not 5", "change it from 5 to 6" or "change 5 to 6"."""
        if "not" in value.marks:
            return True
        has_new = any("to" in other.marks for other in self._values.values() if other is not value)
        if "change" not in self._roles or "to" in value.marks or not has_new:
            return False
        # "Change it from 5 March to 8 March" may give a new stay.
        if not self._holders(value) or ("from" in value.marks and not value.is_labelled and self._range(value)):
            raise _Unaccounted
        return True

    def _holders(self, value: _Value) -> list[str]:
        """The fields that now hold a value which the message takes back."""
        known = self._form.values
        return [name for name in value.fields if name in known and is_same(known[name], value.mention.values[name])]

    def _range(self, value: _Value) -> tuple[str, str] | None:
        pair = range_of([self._form.fields[name] for name in value.mention.values])
        return (pair[0].name, pair[1].name) if pair else None

    def _apply_ranges(self, values: list[_Value]) -> None:
        """Makes "from" and "to" the labels of a start and an end."""
        if "change" in self._roles and not any("from" in value.marks for value in values):
            return
        for earlier, value in zip([None, *values], values, strict=False):
            pair = self._range(value)
            if pair and "to" in value.marks and earlier and self._range(earlier) == pair:
                earlier.marks.add("from")
        for value in values:
            sides = value.marks & {"from", "to"}
            pair = self._range(value)
            if len(sides) == 1 and pair and pair["to" in sides] in value.fields:
                value.fields = [pair["to" in sides]]
                value.is_labelled = True
            elif sides and (pair or self._is_bound(value)):
                raise _Unaccounted

    def _is_bound(self, value: _Value) -> bool:
        """Whether "from" or "to" makes the value a limit, as in "from $50", where "from Paris" is just Paris."""
        kinds = {self._form.fields[name].kind for name in value.fields}
        return "amount" in kinds or ("date" in kinds and "to" in value.marks)

    def _put(self, value: _Value, replaced: list[str]) -> None:
        names = self._targets(value, replaced)
        reading = self._reading
        if not names:
            # An opening message may hold a number that is no answer to anything.
            if self._form.asked:
                raise _Unaccounted
            reading.plain = False
        elif len(names) > 1:
            reading.unclear |= dict.fromkeys(names, "correction")
        elif names[0] in reading.values or names[0] in reading.unclear:
            raise _Unaccounted
        elif value.mention.values[names[0]] is None:
            reading.unclear[names[0]] = self._form.fields[names[0]].kind
        else:
            reading.values[names[0]] = value.mention.values[names[0]]

    def _targets(self, value: _Value, replaced: list[str]) -> list[str]:
        """The value's field. Several are those that a correction could be for, which are all asked for again."""
        form = self._form
        if value.is_labelled and len(value.fields) == 1:
            return value.fields
        if corrected := [name for name in value.fields if name in replaced] or self._corrected(value):
            return corrected
        if form.asked in value.fields:
            return [form.asked]
        evident = [name for name in value.fields if name in value.mention.evident]
        rivals = [name for name in value.fields if form.fields[name].kind != "amount"]
        if len(evident) != 1 or len(rivals) > 1:
            return []
        name = evident[0]
        # With no word of correction, a second date or sum may be about something else.
        is_second = name in form.values and not is_same(form.values[name], value.mention.values[name])
        return [] if is_second and form.fields[name].kind in ("date", "amount") else evident

    def _corrected(self, value: _Value) -> list[str]:
        form = self._form
        asked = form.asked_field
        if not self._markers or (form.is_retry and form.asked in value.fields):
            return []
        names = [each.name for each in form.answered if each.name in value.fields]
        if not value.mention.evident and not value.is_labelled:
            # The number may be a new telephone number, which a field of text holds.
            texts = [each.name for each in form.answered if each.kind == "text" and each.is_short]
            numeric = [name for name in texts if not any(map(str.isalpha, str(form.values[name])))]
            if numeric and not names:
                raise _Unaccounted
            names += numeric
        # "Sorry, 8 March" may be a late answer as well as a correction.
        if names and asked and self._markers == {"sorry"} and (asked.name in value.fields or asked.kind == "text"):
            return [*names, asked.name]
        return names

    def _explain(self, label: Token) -> None:
        """A label with no value is harmless only if it cannot be about a value that went elsewhere."""
        reading = self._reading
        if label.fields & {*reading.values, *reading.unclear}:
            return
        wrong = [each.name for each in self._form.answered if each.name in label.fields]
        if wrong and not self._values and self._roles & {"correction", "change"}:
            reading.unclear |= dict.fromkeys(wrong, "correction")
        elif self._form.asked or any(label.fields & set(value.fields) for value in self._values.values()):
            raise _Unaccounted


def is_same(known: Any, value: Any) -> bool:
    """A stored number may be a float or a text, where one that was just read is a Decimal."""
    if isinstance(value, Decimal | int):
        try:
            return Decimal(str(known)) == value
        except ArithmeticError:
            return False
    return value is not None and known == value
