"""Letting a model read a message that the rules cannot. It only points at words, and the rules then read those."""

import re
from dataclasses import replace
from typing import Any

from perdure.forms import texts
from perdure.forms.agreement import read_agreement
from perdure.forms.fields import Field
from perdure.forms.folding import lowered
from perdure.forms.form import Form, Reading
from perdure.forms.mentions import Mention
from perdure.forms.placing import is_same
from perdure.forms.reading import normalize, with_attached
from perdure.forms.tokens import Token, tokenize
from perdure.spec.values import Json, dumps

# How much of a long message is read on each side of the words that the model points at.
CONTEXT = 100
_LIMIT_BEFORE = re.compile(
    r"(?i)(?:\b(?:before|after|except|anything but|than|minus|half of)(?: the| an?)? |除了|不到)$"
)
_LIMIT_AFTER = re.compile(r"[之以][前后外]|的[前后]一天|多(?!谢)")


class _Invented(Exception):
    """The model gave words that are not in the message."""


def model_request(form: Form) -> str:
    typed = {name: each.schema for name, each in form.fields.items() if each.kind != "file"}
    return (
        f"A customer is filling in a form with these fields: {dumps(typed)}\n"
        f"Given so far: {dumps({name: value for name, value in form.values.items() if name in typed})}\n"
        f"Just asked for: {form.asked or 'nothing yet'}\n"
        'Read their message, and answer with only JSON: {"values": {}, "give_up": false}. '
        'In "values", put each field that it gives or '
        "corrects, copying the customer's own words for it exactly and whole, with any unit. For a boolean field, "
        "give true or false. Leave out a value that the customer rules out, is unsure of, or sets a condition on. "
        "Leave it empty if the message is only a question "
        'or a remark. Set "give_up" only if the customer no longer wants to fill in the form.'
    )


def read_model_answer(form: Form, message: Json, answer: object) -> Reading | None:
    """None if the answer cannot be trusted."""
    if not isinstance(answer, dict) or not isinstance(answer.get("values"), dict):
        return None
    if answer.get("give_up") is True and form.asked:
        return Reading(dropped=True)
    reading = Reading()
    for name, words in answer["values"].items():
        each = form.fields.get(name)
        if each is None or each.kind == "file" or words in (None, ""):
            continue
        if each.kind == "boolean" and not _may_decide(form, each, message["content"]):
            continue
        try:
            value = _value(form, each, words, message["content"])
        except _Invented:
            return None
        if value is not None:
            reading.values[name] = value
        elif form.asked or each.kind in ("date", "amount"):
            reading.unclear[name] = each.kind
    return with_attached(form, message, reading)


def _may_decide(form: Form, each: Field, content: str) -> bool:
    """Only a yes-or-no question that was put can be answered. A bare "no" corrects no earlier one."""
    return each.name == form.asked or (each in form.answered and bool(re.search(each.label, content.lower())))


def _value(form: Form, each: Field, words: Any, content: str) -> Any:
    if each.kind == "boolean":
        return _boolean(form, each, words, content)
    start = lowered(content).find(lowered(str(words)))
    if each.kind == "text":
        if start < 0:
            raise _Invented
        return texts.read_text(each, content[start : start + len(str(words))])
    alone = replace(form, asked=each.name, question=each.question)
    text = normalize(content[max(start - CONTEXT, 0) :] if len(content) > 5 * CONTEXT else content)
    tokens = tokenize(alone, text)
    mentions = _meant(each, text, tokens)
    if each.kind == "choice" and words in each.schema["enum"]:
        # The model may know that "the big one" is the suite, unless the message rules the suite out.
        named = [token.mention for token in tokens if token.mention and token.mention.values.get(each.name) == words]
        return words if not named or any(mention in mentions for mention in named) else None
    if start < 0:
        # "2" for "two" invents nothing.
        values = [mention.values[each.name] for mention in mentions]
        if same := [value for value in values if is_same(words, value)]:
            return same[0]
        raise _Invented
    return _pointed_at(alone, each, normalize(str(words)), text, mentions)


def _boolean(form: Form, each: Field, words: Any, content: str) -> bool | None:
    if not isinstance(words, bool):
        if str(words).lower() not in content.lower():
            raise _Invented
        return None
    verdict = read_agreement(content, each.question).verdict if each.name == form.asked else "unclear"
    return words if verdict in ("unclear", "yes" if words else "no") else None


def _meant(each: Field, text: str, tokens: list[Token]) -> list[Mention]:
    """The field's possible values, without those that the words beside them rule out or make a limit."""
    mentions = [
        token.mention
        for before, token in zip([Token("pause"), *tokens], tokens, strict=False)
        if token.mention and each.name in token.mention.values and before.role != "not"
    ]
    return [
        mention
        for mention in mentions
        if not _LIMIT_BEFORE.search(text[: mention.span[0]][-30:]) and not _LIMIT_AFTER.match(text, mention.span[1])
    ]


def _pointed_at(form: Form, each: Field, words: str, text: str, mentions: list[Mention]) -> Any:
    """The whole value that the words are in: pointing at the 50 of "50 cents" gives 0.50."""
    # The rules can no more read "the day before 5 March" here than anywhere else.
    if any(token.role in ("unknown", "not") for token in tokenize(form, words)):
        return None
    places = [found.span() for found in re.finditer(re.escape(lowered(words)), lowered(text))]
    exact = [mention for mention in mentions if mention.span in places]
    touched = [mention for mention in mentions if any(mention.span[0] < b and a < mention.span[1] for a, b in places)]
    values = {mention.values[each.name] for mention in exact or touched}
    return values.pop() if len(values) == 1 else None
