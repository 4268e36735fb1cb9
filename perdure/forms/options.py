"""Picking one of the things that an earlier step listed: by its value, by a name, or by its place in the list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from perdure.forms.fields import Field
from perdure.forms.folding import folded
from perdure.forms.form import Form
from perdure.forms.mentions import codes_in
from perdure.forms.reading import MAX_CHARACTERS
from perdure.forms.spans import Span, longest
from perdure.forms.tokens import tokenize
from perdure.forms.typos import Speller
from perdure.forms.vocabulary import is_common_word

_ENGLISH_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_CHINESE_DIGITS = "一二三四五六七八九十"
_ORDINALS = [
    rf"{english}|{number}(?:st|nd|rd|th)|第(?:{chinese}|{number})"
    for number, (english, chinese) in enumerate(zip(_ENGLISH_ORDINALS, _CHINESE_DIGITS, strict=True), 1)
]
_CHINESE = re.compile(r"[\u4e00-\u9fff]+")
_MEASURE = r"[个件单笔项种台]"
# The words that a name takes with it, as in "the one with the kettle" and 水壶那个.
_BEFORE = re.compile(rf"(?:[那这]{_MEASURE}|(?:(?<=the )|(?<=that ))one (?:with|for) (?:the |my )?)$")
_AFTER = re.compile(rf"(?:(?:'?s)?(?![a-z\d])|(?<![a-z\d]))(?: one\b| ?的?[那这]{_MEASURE})?")
_WITHIN_WORD = re.compile(r"(?<=[a-z\d])[a-z\d]")
_RULED_OUT = re.compile(
    r"(?:\b(?:not|but|except|besides|than|instead of|apart from|keep)(?: for)?(?: the| my)?(?: order| number)? "
    r"|(?:不是|除了|不要|留[着下])(?:订单|[那这]个)? ?)$"
)
_ANOTHER = re.compile(
    r"\b(?:other|others|another|different|else|all|both|every\w*|wrong (?:one|order)|not th(?:at|is) (?:one|order))\b"
    r"|\bnot th(?:at|is)\W*$|^\W*(?:\w+\W+)?wrong (?:item|thing|number)\W*$"
    r"|另|其[他它]|别的|所有|全部|都|不是[这那]|[说选搞弄点看写打]错了"
)
_CORRECTING_WORDS = "make mean meant change want need take keep"
_BARE_NUMBER = re.compile(r"(?:(?:number|option|no\.?) ?|#)?(\d\d?)[.!。号]?(?:,? please)?")
# The parts that a word may play in an answer that only picks.
_HARMLESS = {"pause", "label", "sorry", "instead"}


@dataclass(frozen=True)
class Option:
    value: Any
    names: Sequence[str] = ()


@dataclass(frozen=True)
class _Mention:
    span: Span
    # The places of the options that it fits: several for a name that they share, none for a place that no list gave.
    places: frozenset[int]


def _spellings(option: Option) -> Iterator[str]:
    """Its value, each name, and the noun that ends a name: an enamel kettle is "the kettle", and 搪瓷水壶 is 水壶."""
    yield folded(str(option.value))
    for name in (" ".join(folded(name).split()) for name in option.names):
        yield name
        if _CHINESE.fullmatch(name):
            yield from (name[at:] for at in range(1, len(name) - 1))
        elif (noun := name.rpartition(" ")[2]).isalpha() and len(noun) > 2:
            yield noun
        yield from (f"{word} one" for word in name.split()[:-1])


class Options:
    """What a field offers. "The second one" has a meaning only once a text that was shown has listed them all."""

    def __init__(self, field: Field, options: Sequence[Option]) -> None:
        self._field = field
        self._options = options
        self._places: dict[str, set[int]] = {}
        for place, option in enumerate(options):
            for spelling in filter(None, _spellings(option)):
                self._places.setdefault(spelling, set()).add(place)

    @property
    def values(self) -> list[Any]:
        return [option.value for option in self._options]

    @property
    def labels(self) -> list[str]:
        return [f"{each.value} {each.names[0]}" if each.names else str(each.value) for each in self._options]

    def answer(self, form: Form, text: str) -> Any | None:
        """The option that the whole text picks, in answer to the form's question."""
        text = self._prepared(text)
        listed = self._listed([form.question])
        number = _BARE_NUMBER.fullmatch(text)
        if number and number[1] not in self._places and 0 < int(number[1]) <= len(listed):
            return self._options[listed[int(number[1]) - 1]].value
        mentions = self._mentions(text, listed, may_stand_alone=True)
        rest = text
        for mention in reversed(mentions):
            rest = f"{rest[: _start_with_negation(text, mention)]} {rest[mention.span[1] :]}"
        is_whole = len(text) <= MAX_CHARACTERS and {token.role for token in tokenize(form, rest)} <= _HARMLESS
        return self._only(text, mentions) if is_whole else None

    def is_named_in(self, text: str) -> bool:
        """Whether the text gives the value or the name of any option, or another value that the field takes."""
        text = self._prepared(text)
        return bool(self._by_name(text, may_stand_alone=False) or self._unlisted(text))

    def is_meant_in(self, text: str) -> bool:
        """Whether the text says anything of which one is meant, though "another" or "the ninth one" picks none."""
        prepared = self._prepared(text)
        return self.is_named_in(text) or bool(_ANOTHER.search(prepared) or self._mentions(prepared, []))

    def meant_in(self, text: str, shown: Sequence[str] = ()) -> Any | None:
        """The one option that a longer text speaks of, and does not rule out. `shown` is newest first."""
        if len(text) > MAX_CHARACTERS:
            return None
        text = self._prepared(text)
        mentions = self._mentions(text, self._listed(shown))
        if unlisted := self._unlisted(text):
            value, start = next(iter(unlisted.items()))
            return value if len(unlisted) == 1 and not mentions and not _RULED_OUT.search(text[:start]) else None
        return self._only(text, mentions)

    @cached_property
    def _speller(self) -> Speller:
        # Knowing the words of a correction keeps "make that" from being read as a coffee "maker".
        return Speller([_CORRECTING_WORDS, *(name for option in self._options for name in option.names)])

    def _prepared(self, text: str) -> str:
        return self._speller.corrected(" ".join(folded(text[: MAX_CHARACTERS + 1]).split()))

    def _only(self, text: str, mentions: list[_Mention]) -> Any | None:
        """Mentions narrow each other: "the kettle, A1001" picks one of two kettles."""
        ruled_out = [each for each in mentions if _start_with_negation(text, each) < each.span[0]]
        meant = [each.places for each in mentions if each not in ruled_out]
        places = frozenset.intersection(*meant) if meant else frozenset()
        is_clear = len(places) == 1 and all(places != each.places for each in ruled_out)
        return self._options[min(places)].value if is_clear else None

    def _unlisted(self, text: str) -> dict[str, int]:
        """The values that fit the field's pattern and are not among the options, each with its start."""
        if self._field.kind != "code":
            return {}
        return {value: span[0] for value, span in codes_in(self._field, text) if folded(value) not in self._places}

    def _listed(self, shown: Sequence[str]) -> list[int]:
        """The places of the options, in the order of the first text that gives them all."""
        for text in shown:
            mentions = self._by_name(folded(text), may_stand_alone=True)
            places = list(dict.fromkeys(min(mention.places) for mention in mentions if len(mention.places) == 1))
            if len(places) == len(self._options):
                return places
        return []

    def _mentions(self, text: str, listed: list[int], may_stand_alone: bool = False) -> list[_Mention]:
        found = [*self._by_name(text, may_stand_alone), *self._by_place(text, listed, may_stand_alone)]
        by_span = {mention.span: mention for mention in found}
        return [by_span[span] for span in longest(by_span)]

    def _by_name(self, text: str, may_stand_alone: bool) -> list[_Mention]:
        """In a sentence, a short number is more often a count than the value of an option."""
        found: dict[Span, _Mention] = {}
        for spelling, places in self._places.items():
            is_vague = len(spelling) < (4 if spelling.isdigit() else 2) and not may_stand_alone
            if spelling in text and not is_vague and not _is_common(spelling):
                found |= {span: _Mention(span, frozenset(places)) for span in _spans_of(spelling, text)}
        return [found[span] for span in longest(found)]

    def _by_place(self, text: str, listed: list[int], may_stand_alone: bool) -> Iterator[_Mention]:
        """In a sentence, "first" picks in "the first one" or "my first order", and not in "first tell me"."""
        noun = rf" ?(?:one\b|option\b|item\b|{_MEASURE}|{self._field.label})"
        tail = rf"(?:{noun})?(?![a-z])" if may_stand_alone else rf"(?:{noun}|(?=[ ,.!?]*$))"
        head = r"(?<![a-z\d])" if may_stand_alone else r"(?:(?<=the )|(?<=my )|^|(?=[第最中]))"
        places = {words: listed[at : at + 1] for at, words in enumerate(_ORDINALS)}
        places |= {"last|最后[一那]": listed[-1:], "middle|中间那": listed[1:2] if len(listed) == 3 else []}
        for words, place in places.items():
            for match in re.finditer(rf"{head}(?:{words})(?![\d{_CHINESE_DIGITS}]){tail}", text):
                yield _Mention(match.span(), frozenset(place))


def _is_common(spelling: str) -> bool:
    return spelling.isalpha() and is_common_word(spelling)


def _spans_of(spelling: str, text: str) -> Iterator[Span]:
    """A plain search, since a pattern for each of a thousand options would take seconds."""
    start = text.find(spelling)
    while start >= 0:
        after = _AFTER.match(text, start + len(spelling))
        if after and not _WITHIN_WORD.match(text, start):
            before = _BEFORE.search(text, max(0, start - 20), start)
            yield (before.start() if before else start, after.end())
        start = text.find(spelling, start + 1)


def _start_with_negation(text: str, mention: _Mention) -> int:
    """Where "not the" begins in "not the kettle". With no such words, where the mention does."""
    found = _RULED_OUT.search(text, max(0, mention.span[0] - 60), mention.span[0])
    return found.start() if found else mention.span[0]
