"""A message as a row of values, labels of fields, known words, and unknown ones."""

import re
from dataclasses import dataclass, field
from typing import Literal

from perdure.forms.folding import lowered
from perdure.forms.form import Form
from perdure.forms.mentions import Mention, find_mentions
from perdure.forms.vocabulary import ROLES, Role

_GAP = re.compile(r"[ \t\r:=#\"“”]")
_UNKNOWN = re.compile(r"[a-z\d']+|.", re.DOTALL)


@dataclass
class Token:
    role: Role | Literal["value", "label", "question mark", "unknown"]
    mention: Mention | None = None
    # The fields that a label could name.
    fields: set[str] = field(default_factory=set)


def tokenize(form: Form, text: str) -> list[Token]:
    """Filler is left out."""
    lower = lowered(text).replace("’", "'")
    labels = {name: re.compile(each.label) for name, each in form.fields.items()}
    tokens: list[Token] = []
    position = 0
    for mention in find_mentions(form, text):
        if position and lower[position : mention.span[0]].strip() in ("-", "–", "~"):
            tokens.append(Token("to"))
        else:
            tokens += _words(form, lower, position, mention.span[0], labels)
        tokens.append(Token("value", mention))
        position = mention.span[1]
    tokens += _words(form, lower, position, len(lower), labels)
    return [token for token in tokens if token.role != "filler"]


def _words(form: Form, text: str, start: int, end: int, labels: dict[str, re.Pattern[str]]) -> list[Token]:
    text = text[:end]
    tokens = []
    while start < end:
        token, start = _word(form, text, start, labels)
        tokens.append(token)
    return tokens


def _word(form: Form, text: str, position: int, labels: dict[str, re.Pattern[str]]) -> tuple[Token, int]:
    """The longest thing that begins here, and its end. A label wins a tie."""
    named = {name: found.end() for name, label in labels.items() if (found := label.match(text, position))}
    roles = {role: found.end() for role, words in ROLES.items() if (found := words.match(text, position))}
    if form.asked:
        roles.pop("request", None)
    end = max((*named.values(), *roles.values()), default=position)
    if end > position and (fields := {name for name in named if named[name] == end}):
        return Token("label", fields=fields), end
    if end > position:
        # Later roles are the narrower: "no" before a comma corrects, and elsewhere negates.
        return Token([role for role in roles if roles[role] == end][-1]), end
    if _GAP.match(text, position):
        return Token("filler"), position + 1
    unknown = _UNKNOWN.match(text, position)
    assert unknown
    return Token("question mark" if unknown[0] in "?吗" else "unknown"), unknown.end()
