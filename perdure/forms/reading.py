"""What a message means to a form: values, corrections, a side question, or giving up."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from perdure.forms.amounts import find_amounts
from perdure.forms.dates import find_dates
from perdure.forms.patterns import find_matches
from perdure.forms.questions import is_file
from perdure.spec.schemas import fields_of
from perdure.spec.values import Json, dumps

# Longer than any answer; the rest of a pasted document is not searched.
MAX_CHARACTERS = 10_000
_DROP = re.compile(
    r"(please |ok |no )?(cancel|stop|never ?mind|forget)( it| that| this| about it)?|取消吧?|算了|不用了|不办了"
)
_QUESTION = re.compile(
    r"\?\s*$|[吗呢]\W*$|^(how|what|when|where|why|who|which|can you|can i|do you|does)\b|怎么|多久|为什么|请问"
)
_CORRECTION = re.compile(
    r"\b(actually|sorry|meant|wrong|correction|change|instead|not|should be|no)\b|不对|改成|改为|更正|应该是|错了|不是"
)
_RETRACTED = re.compile(r"(\bnot|instead of|rather than|\bfrom|不是)\W*(?:rm|usd)?\W*$")
_YES = re.compile(r"^(yes|y|yeah|yep|sure|true|correct|ok|okay)\b|^[是对有好要]")
_NO = re.compile(r"^(no|n|nope|false)\b|^[不否没]")

Span = tuple[int, int]


@dataclass
class Form:
    schema: Json
    values: Json
    # The field that was just asked for. None before the first question.
    asked: str | None
    today: date


@dataclass
class Reading:
    values: Json = field(default_factory=dict)
    # Fields whose value could be read in two ways.
    unclear: dict[str, str] = field(default_factory=dict)
    aside: bool = False
    dropped: bool = False
    # The message held nothing but what was read, so a model could add nothing.
    plain: bool = False


def _kind(schema: Json) -> str:
    if is_file(schema):
        return "file"
    if "enum" in schema or "pattern" in schema:
        return "code"
    if schema.get("format") in ("date", "email"):
        return str(schema["format"])
    return {"number": "amount", "integer": "amount", "boolean": "boolean"}.get(str(schema.get("type")), "text")


def _mentions(schema: Json, text: str, today: date) -> Iterator[tuple[Any, Span]]:
    """Each value in the text that could be this field's. None stands for one that is ambiguous."""
    match _kind(schema):
        case "date":
            yield from (
                (days[0].isoformat() if len(days) == 1 else None, span) for days, span in find_dates(text, today)
            )
        case "amount":
            yield from (
                (int(n) if n and n == int(n) and schema["type"] == "integer" else n, at) for n, at in find_amounts(text)
            )
        case "email":
            yield from (
                (found[0], found.span()) for found in re.finditer(r"[\w.+-]{1,64}@[\w-]+(\.[\w-]+)+", text, re.ASCII)
            )
        case "code" if "enum" in schema:
            for choice in schema["enum"]:
                spelled = re.escape(str(choice)).replace("_", "[_ ]")
                yield from ((choice, m.span()) for m in re.finditer(rf"(?i)(?<![a-z\d]){spelled}(?![a-z\d])", text))
        case "code":
            core = schema["pattern"].removeprefix("^").removesuffix("$")
            for found in find_matches(rf"(?i)(?<![a-z\d])(?:{core})(?![a-z\d])", text):
                spellings = (found[0], found[0].upper(), found[0].lower())
                fitting = next((value for value in spellings if find_matches(schema["pattern"], value)), None)
                if fitting:
                    yield fitting, found.span()


def _is_named(name: str, text: str) -> bool:
    words = {name.replace("_", " ").lower(), *(word for word in name.lower().split("_") if len(word) > 3)}
    return any(re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", text.lower()) for word in words)


def _is_meant(form: Form, name: str, fields: dict[str, Json], text: str) -> bool:
    """Whether a value of this field's kind, found in the text, is for this field and no other."""
    schema = fields[name]
    kind = _kind(fields[name])
    alike = [
        other for other, rival in fields.items() if _kind(rival) == kind and _signature(rival) == _signature(schema)
    ]
    if named := [other for other in alike if _is_named(other, text)]:
        return name == named[0] or (name in named and len(alike) == 1)
    if form.asked in alike:
        return name == form.asked
    # A number or a loose code is too common a thing to take for a value that no one asked for.
    distinctive = kind in ("date", "email") or re.search(r"(?<![\\\w\[-])[A-Za-z]", schema.get("pattern", ""))
    money = kind == "amount" and re.search(r"[$€£¥块元万]|\brm", text.lower())
    correcting = name in form.values and _CORRECTION.search(text.lower())
    return len(alike) == 1 and bool(distinctive or money or correcting or "enum" in schema)


def _signature(schema: Json) -> object:
    return schema.get("pattern"), schema.get("enum")


def _attached(form: Form, message: Json) -> Json:
    """Values that came as data or as files, and so need no reading."""
    fields = fields_of(form.schema)
    values = {name: value for name, value in message["data"].items() if name in fields and not is_file(fields[name])}
    slots = sorted(
        (n for n in fields if is_file(fields[n])), key=lambda name: (name != form.asked, name in form.values)
    )
    files = list(message["files"])
    for name in slots:
        if files and fields[name].get("type") == "array":
            values[name] = [*form.values.get(name, ()), *files]
            files = []
        elif files:
            values[name] = files.pop(0)
    return values


def read(form: Form, message: Json) -> Reading:
    original = message["content"].strip()
    text = unicodedata.normalize("NFKC", original[:MAX_CHARACTERS])[:MAX_CHARACTERS]
    reading = Reading(_attached(form, message), plain=not text)
    fields = fields_of(form.schema)
    if form.asked and _DROP.fullmatch(re.sub(r"[,.!。]", "", text.lower())):
        return Reading(dropped=True, plain=True)
    correcting = re.match(rf"\W*({_CORRECTION.pattern})", text.lower())
    asking = bool(_QUESTION.search(text.lower()))
    if form.asked and asking and not reading.values and not correcting:
        return Reading(aside=True)
    kind = _kind(fields.get(form.asked or "", {})) if form.asked else ""
    # A date within a free description is part of the description.
    describing = kind == "text" and not correcting
    rest = text if describing else _take_values(form, fields, text, reading)
    if form.asked and text and form.asked not in reading.values | reading.unclear:
        if kind == "boolean" and ((no := _NO.search(text.lower())) or _YES.search(text.lower())) and rest == text:
            reading.values[form.asked] = not no
            rest = "" if len(text) < 6 else rest
        elif kind == "text" and rest == text:
            reading.values[form.asked] = original
        elif kind in ("code", "email") and rest == text and re.fullmatch(r"\S*[\d@]\S*", text):
            reading.values[form.asked], rest = text, ""  # A mistyped code, which validation will explain.
    reading.plain = not re.search(r"[^\W\d]{4}", rest)
    reading.aside = bool(form.asked) and not reading.values and not reading.unclear
    return reading


def _take_values(form: Form, fields: dict[str, Json], text: str, reading: Reading) -> str:
    """Returns the text that is left. Codes and dates go first, so that their digits are not read as amounts."""
    order = ("email", "code", "date", "amount")
    for name in sorted((n for n in fields if _kind(fields[n]) in order), key=lambda n: order.index(_kind(fields[n]))):
        if _kind(fields[name]) == "amount":
            text = _blanked(text, [span for _, span in find_dates(text, form.today)])
        if not _is_meant(form, name, fields, text):
            continue
        found = list(_mentions(fields[name], text, form.today))
        meant = list(
            dict.fromkeys(value for value, span in found if not _RETRACTED.search(text[: span[0]][-20:].lower()))
        )
        if len(meant) == 1 and meant[0] is not None:
            reading.values[name] = meant[0]
        elif meant and _kind(fields[name]) in ("date", "amount"):
            reading.unclear[name] = _kind(fields[name])
        text = _blanked(text, [span for _, span in found])
    return text


def _blanked(text: str, spans: list[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def model_request(form: Form) -> str:
    typed = {name: schema for name, schema in fields_of(form.schema).items() if not is_file(schema)}
    return (
        f"A customer is filling in a form with these fields: {dumps(typed)}\n"
        f"Given so far: {dumps({name: value for name, value in form.values.items() if name in typed})}\n"
        f"Just asked for: {form.asked or 'nothing yet'}\n"
        'Read their message, and answer with only JSON: {"values": {}, "give_up": false}. '
        'In "values", put each field that it gives or '
        "corrects, copying the customer's own words for it exactly. Leave it empty if the message is only a question "
        'or a remark. Set "give_up" only if the customer no longer wants to fill in the form.'
    )


def read_model_answer(form: Form, message: Json, answer: object) -> Reading | None:
    """The model only points at words. They must be in the message, and the rules then read them."""
    if not isinstance(answer, dict) or not isinstance(answer.get("values"), dict):
        return None
    if answer.get("give_up") is True and form.asked:
        return Reading(dropped=True)
    fields = fields_of(form.schema)
    reading = Reading(_attached(form, message))
    for name, words in answer["values"].items():
        if name not in fields or is_file(fields[name]) or words is None:
            continue
        if isinstance(words, bool) if _kind(fields[name]) == "boolean" else words in fields[name].get("enum", ()):
            reading.values[name] = words
        elif str(words).lower() not in message["content"].lower():
            return None
        elif _kind(fields[name]) == "text":
            reading.values[name] = str(words)
        else:
            alone = Form({"properties": {name: fields[name]}}, {}, name, form.today)
            part = read(alone, {"content": str(words), "data": {}, "files": []})
            reading.values |= part.values
            reading.unclear |= part.unclear
    reading.aside = bool(form.asked) and not reading.values and not reading.unclear
    return reading
