"""What a message means to a form: values, corrections, a side question, or giving up.

A rule applies only when it accounts for the whole message. Otherwise nothing is stored: a model reads the message, or
the question is asked again.
"""

import re
import unicodedata
from itertools import pairwise

from perdure.forms import texts
from perdure.forms.agreement import read_agreement
from perdure.forms.booleans import read_boolean, read_named_boolean
from perdure.forms.fields import Field
from perdure.forms.form import Form, Reading
from perdure.forms.placing import CORRECTING, place
from perdure.forms.tokens import Token, tokenize
from perdure.spec.values import Json

# The rules cannot account for a longer message, except as the value of a field of text.
MAX_CHARACTERS = 1000
_DROP = re.compile(
    r"(please |ok |no )?(cancel|stop|never ?mind|forget)( it| that| this| about it)?( please)?|取消吧?"
    r"|算了吧?|不用了|不办了"
)
_QUESTION = re.compile(
    r"\?\s*$|[吗呢]\W*$|怎么|多久|为什么|请问"
    r"|^(?:how|what|when|where|why|who|which)(?:'?s| (?:is|are|was|do|does|did|can|will|would|should|about|much|many"
    r"|long|not|time|if))\b|^(?:can|could|do|would|will) (?:you|i)\b|^does\b|^(?:is|are|was) (?:it|that|there|the)\b"
)
_CORRECTION_OPENER = re.compile(r"(?i)(?:(?:actually|sorry|oops|wait|i meant?|no(?=,)|其实|不对|抱歉)[,.! ]*)+")


def normalize(content: str) -> str:
    # NFKC would make 2½ into 21⁄2, and 5² into 52.
    kept = (
        character if unicodedata.category(character) == "No" else unicodedata.normalize("NFKC", character)
        for character in content.strip()[: MAX_CHARACTERS + 1]
    )
    return "".join(kept)[: MAX_CHARACTERS + 1]


def attached(form: Form, message: Json) -> Json:
    """Values that came as data or as files, and so need no reading."""
    fields = form.fields
    values = {name: value for name, value in message["data"].items() if name in fields and fields[name].kind != "file"}
    slots = [name for name in fields if fields[name].kind == "file"]
    files = list(message["files"])
    for name in sorted(slots, key=lambda name: (name != form.asked, name in form.values)):
        if files and fields[name].schema.get("type") == "array":
            values[name] = [*form.values.get(name, ()), *files]
            files = []
        elif files:
            values[name] = files.pop(0)
    return values


def read(form: Form, message: Json) -> Reading:
    original = message["content"].strip()
    text = normalize(original)
    tokens = tokenize(form, text) if len(text) <= MAX_CHARACTERS else [Token("unknown")]
    asked = form.asked_field
    if not text:
        reading = Reading(plain=True)
    elif asked:
        reading = _answer(form, asked, original, text, tokens)
    else:
        reading = _opening(form, tokens)
    return reading if reading.dropped else with_attached(form, message, reading)


def with_attached(form: Form, message: Json, reading: Reading) -> Reading:
    given = attached(form, message)
    reading.values = reading.values | given
    reading.unclear = {name: cause for name, cause in reading.unclear.items() if name not in given}
    reading.aside = bool(form.asked) and not reading.values and not reading.unclear
    return reading


def _opening(form: Form, tokens: list[Token]) -> Reading:
    """An opening message tells a story too, so a clause that only gives a code or an address is read by itself."""
    if reading := place(form, tokens):
        return reading
    if {token.role for token in tokens} & {"not", "question mark", *CORRECTING}:
        return Reading()
    values = {}
    for clause in _clauses(tokens):
        part = place(form, clause) or Reading()
        for name, value in part.values.items():
            mentions = sum(name in token.mention.values for token in tokens if token.mention)
            if form.fields[name].kind in ("code", "email") and mentions == 1:
                values[name] = value
    return Reading(values)


def _clauses(tokens: list[Token]) -> list[list[Token]]:
    clauses: list[list[Token]] = [[]]
    for token in tokens:
        if token.role in ("pause", "and"):
            clauses.append([])
        else:
            clauses[-1].append(token)
    return clauses


def _answer(form: Form, asked: Field, original: str, text: str, tokens: list[Token]) -> Reading:
    if asked.kind == "boolean" and not _gives_up(text.replace("不用了", "")):
        answer = read_boolean(asked, text)
        if answer is not None:
            return Reading({asked.name: answer}, plain=True)
    is_choice = asked.kind == "choice" and any(token.mention and token.mention.values for token in tokens)
    if _gives_up(text) and not is_choice:
        return Reading(dropped=True, plain=True)
    placed = _placed(form, asked, text, tokens)
    if placed and (placed.values or placed.unclear):
        return placed
    if _QUESTION.search(text.lower()):
        return Reading()
    if texts.declines(text):
        return Reading(unclear={asked.name: "needed"}, plain=len(text) < 40)
    if named := _named_in_words(form, asked, original, text):
        return named
    if asked.kind == "text":
        return _text(form, asked, original, tokens)
    if asked.kind in ("code", "email") and re.fullmatch(r"\S*[\d@]\S*", text, re.ASCII) and text.isascii():
        return _mistyped(asked, text, tokens)
    return Reading(unclear=_doubts(form, asked, text, tokens))


def _gives_up(text: str) -> bool:
    return bool(_DROP.fullmatch(re.sub(r"[,.!。]", "", text.lower())))


def _placed(form: Form, asked: Field, text: str, tokens: list[Token]) -> Reading | None:
    roles = {token.role for token in tokens}
    is_question = _QUESTION.search(text.lower()) and not re.match(r"(?i)\W*(?:\w+\W+)?(?:can|could) |.*[改换]", text)
    if is_question:
        return None
    is_signposted = "label" in roles or sum(token.role in CORRECTING for token in tokens) > 1
    if asked.kind == "boolean" and read_agreement(text).verdict == "no" and not is_signposted:
        return None  # In "no, 2" the "no" may answer the question, and correct nothing.
    if asked.kind == "text" and not roles & {"label", *CORRECTING}:
        # "300" and "tomorrow" can be the text that was asked for. Another field's code cannot.
        owners = [form.fields[name] for token in tokens if token.mention for name in token.mention.evident]
        if "not" not in roles and not any(each.kind in ("code", "email") or asked.is_short for each in owners):
            return None
    return place(form, tokens)


def _named_in_words(form: Form, asked: Field, original: str, text: str) -> Reading | None:
    """A text or a yes-or-no for a field other than the one asked for: "sorry, my name is Anne"."""
    if len(text) > MAX_CHARACTERS or (asked.kind == "text" and texts.labelled_text(asked, original)):
        return None
    opener = _CORRECTION_OPENER.match(text)
    # "No breakfast" and "the address was wrong" can be the reason that was asked for.
    if asked.kind == "text" and not asked.is_short and not opener and not texts.corrects(text):
        return None
    found: Json = {}
    for each in form.fields.values():
        if each.kind == "text" and each is not asked and texts.labelled_text(each, original):
            found[each.name] = texts.read_text(each, original)
        elif each.kind == "boolean" and each in form.answered:
            answer = read_named_boolean(each, text[opener.end() if opener else 0 :])
            found |= {} if answer is None else {each.name: answer}
    if len(found) == 1 and None not in found.values():
        return Reading(found)
    return Reading(unclear=dict.fromkeys(found, "correction")) if found else None


def _text(form: Form, asked: Field, original: str, tokens: list[Token]) -> Reading:
    if texts.is_small_talk(original) or texts.is_request(asked, original):
        return Reading()
    named = _named_fields(form, tokens)
    earlier = [each.name for each in form.answered if each.kind == "text"]
    if not texts.labelled_text(asked, original):
        if texts.corrects(original):
            return Reading(unclear=dict.fromkeys(named or earlier or [asked.name], "correction"))
        may_correct = not form.is_retry and (named or (earlier and len(original) < 30))
        if texts.hesitates(original) and (asked.is_short or may_correct):
            return Reading(unclear={asked.name: "text"})
    value = texts.read_text(asked, original)
    # "Ann, 2 guests" is more than a name.
    holds_more = asked.is_short and any(token.mention and token.mention.evident for token in tokens)
    has_count = asked.is_short and any(first.mention and second.fields for first, second in pairwise(tokens))
    if value is None or has_count or (holds_more and "pause" in {token.role for token in tokens[:-1]}):
        return Reading(unclear={asked.name: "text"})
    return Reading({asked.name: value})


def _mistyped(asked: Field, text: str, tokens: list[Token]) -> Reading:
    """Validation will say what is wrong with a mistyped code. It would let two codes through an open pattern."""
    has_no_check = asked.kind == "email" and asked.schema.get("format") != "email"
    if has_no_check or any(token.mention and asked.name in token.mention.values for token in tokens):
        return Reading(unclear={asked.name: asked.kind})
    return Reading({asked.name: text}, plain=True)


def _named_fields(form: Form, tokens: list[Token]) -> list[str]:
    """The answered fields that the message names, or else those that it has a value for."""
    labelled = {name for token in tokens for name in token.fields}
    valued = {name for token in tokens if token.mention for name in token.mention.values}
    answered = [each.name for each in form.answered]
    return [name for name in answered if name in labelled] or [name for name in answered if name in valued]


def _doubts(form: Form, asked: Field, text: str, tokens: list[Token]) -> dict[str, str]:
    """The fields to ask for again, after a message that was not understood. None makes it a side remark."""
    roles = {token.role for token in tokens}
    is_tried = any(token.mention and asked.name in token.mention.values for token in tokens)
    if not (form.is_retry and is_tried) and (texts.corrects(text) or roles & {"change", "instead"}):
        earlier = [each.name for each in form.answered if each.kind == "text" and texts.corrects(text)]
        if names := _named_fields(form, tokens) or earlier:
            return dict.fromkeys(names, "correction")
    if asked.kind == "boolean":
        is_tried = read_agreement(re.split(r"[ ,.。]", text)[0]).verdict != "unclear"
    is_only_a_value = "value" in roles and "unknown" not in roles and asked.kind != "file"
    return {asked.name: asked.kind} if is_tried or is_only_a_value else {}
