"""Answers to a yes-or-no field, which may repeat its name: "no breakfast", "yes, it is urgent", 要早餐."""

import re

from perdure.forms.agreement import read_agreement
from perdure.forms.fields import Field

_SHORT_YES = re.compile(r"(?i)(?:i|we) (?:do|am|are|have|did)[.!]?")
_NEGATIVE_NAME = re.compile(r"\b(?:no|non|not|without|skip|decline|opt out|cancel|remove|exclude)\b")
_WITHOUT = (
    r"(?:(?:i|we) )?(?:don'?t|do not) (?:want|need|have)|(?:it'?s |it is )?not|it isn't|without|no"
    r"|我?(?:不需要|不要|不用|没有|不)"
)
_WITH = (
    r"(?:i|we)(?:'d| would|'ll| will| do)? (?:want|like|need|have|take)|it'?s|it is|with|add|include"
    r"|我?(?:需要|要|有|加|很)"
)


def read_boolean(field: Field, text: str) -> bool | None:
    """None unless the whole text is a yes or a no."""
    if _SHORT_YES.fullmatch(text):
        return True
    agreement = read_agreement(text, field.question)
    if agreement.verdict == "unclear" or agreement.rest:
        agreement = read_agreement(_as_yes_or_no(field, text), field.question)
    return None if agreement.verdict == "unclear" or agreement.rest else agreement.verdict == "yes"


def read_named_boolean(field: Field, text: str) -> bool | None:
    """As `read_boolean`, for a field that was not just asked for, and so must be named."""
    return read_boolean(field, text) if _as_yes_or_no(field, text) != text.lower() else None


def _as_yes_or_no(field: Field, text: str) -> str:
    text = text.lower()
    # "I want smoking" is no yes to `non_smoking`.
    if _NEGATIVE_NAME.search(field.words):
        return text
    thing = rf" ?(?:(?:an?|the|any|some|very) )?(?:{field.label} ?)+"
    text = re.sub(rf"(?<![a-z])(?:{_WITHOUT}){thing}", "no,", text.replace("’", "'"))
    return re.sub(rf"(?<![a-z])(?:{_WITH}){thing}|^{thing},? ?(?=please)", "yes,", text)
