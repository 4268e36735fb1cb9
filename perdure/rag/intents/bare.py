"""Messages that only answer or pick, such as "yes please" and "the second one", and so ask for nothing themselves."""

import re

from perdure.rag.search.followups import CHINESE_CHOICE, MAX_CHARACTERS, ORDINAL, folded

_REFUSAL = (
    r"\b(?:not (?:really|yet|now|sure)|never mind|i don't know|no|nope|nah|not|n|neither|none|don't)\b"
    r"|没有|不知道|不可以|不[是对要用行]?|算了|别"
)
_AGREEMENT = (
    r"\b(?:no problem|all right|of course|go ahead|do (?:it|that)|sounds good|i think so|uh huh|it (?:is|does)|"
    r"that(?:'s| is) (?:right|correct|fine)|i (?:do|am|did|agree)|yes|yeah|yea|yep|yup|y|sure|ok|okay|k|alright|"
    r"right|correct|exactly|fine|agreed|absolutely|definitely|certainly|maybe|perhaps|hm+)\b"
    r"|没问题|没错|确[认定]|同意|可以|当然|[是对好行要有嗯哦]"
)
_CHOICE = (
    rf"\b(?:{ORDINAL}|next|previous|this|that|these|those|all|one|two|three|four|five|\d\d?)\b"
    rf"|{CHINESE_CHOICE}|[两二]个都|都要|全部"
)
_THANKS = r"\b(?:thanks|thank you)\b|谢谢"
_FILLER = (
    r"\b(?:the|ones|of|them|please|do|i meant?|i'll take|just|then|oh|well|um+|and|(?:what|how) about|number|option)\b"
    r"|我[要选]|[的了吧啊呀呢那就]|\W"
)
# Agreement is tried first, since "no problem" begins as a refusal does.
_PHRASES = {"agreement": _AGREEMENT, "refusal": _REFUSAL, "choice": _CHOICE, "thanks": _THANKS}
_PHRASE = re.compile("|".join([*(f"(?P<{kind}>{pattern})" for kind, pattern in _PHRASES.items()), _FILLER]))

KINDS = tuple(_PHRASES)


def kinds_of(text: str) -> set[str]:
    """The kinds of phrase that make up the whole text. Empty if it says anything else."""
    if len(text) > MAX_CHARACTERS:
        return set()
    text = folded(text)
    kinds: set[str] = set()
    position = 0
    while position < len(text):
        found = _PHRASE.match(text, position)
        if found is None:
            return set()
        if found.lastgroup:
            kinds.add(found.lastgroup)
        position = found.end()
    return kinds


def is_bare(kinds: set[str]) -> bool:
    return bool(kinds - {"thanks"})


def has_refusal(text: str) -> bool:
    return bool(re.search(_REFUSAL, folded(text)))
