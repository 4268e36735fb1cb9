"""Messages that only put another thing in the place of the one asked about, as "No, I meant the mixer" does."""

import re

from perdure.rag.search.followups import CHINESE_CHOICE, MAX_CHARACTERS, folded

_END = r"(?=\s*(?:[,.!;。-]|$))"
_WRONG_ONE = (
    r"\b(?:(?:that's|that is|it's|you've got|i picked|i chose|i said) )?"
    r"(?:the )?wrong (?:one|order|item|thing|number)\b"
    rf"|\b(?:(?:that's|it's) )?not (?:that|this)(?: one| order| item|{_END})"
    r"|不是[这那]一?[个单件台]|我?[说选搞弄点看写打]错了"
)
_CORRECTING = re.compile(
    r"^.{0,60}?(?:\bi meant?(?: to say)?\b|我说的是|我是说)|"
    rf"{_WRONG_ONE}|\bnot (?:(?:the|my|order) [a-z\d]+(?: (?!the\b|my\b)[a-z\d]+)?|[a-z]*\d+)"
    r"|\b(?:make (?:it|that)|it should be|my (?:bad|mistake)|instead|actually|sorry|oops|whoops"
    r"|no+|nope|nah|wait|hang on|hold on)\b"
    r"|不是[^,。是]{1,8}(?=[,。 是]|$)|不对|不是|不好意思|抱歉|错了|等等|等一?下|不+(?=[,。 ])"
    r"|我?(?:要?说的|指的|想?要的)是|我是说|应该是|[换改]成"
)
_PADDING = re.compile(
    r"\b(?:oh|ah|ugh|argh|um+|hm+|please|pls|thanks|it's|it is|it was|(?:can|could) (?:you|we)"
    r"|let's|i want(?:ed)?|do|for)\b"
    r"|[哦噢啊呀吧哎嗯]|[,.!?;。~—-]"
)
_THING = re.compile(
    r"(?:(?:the|my|order) )?(?P<english>[a-z\d#]+(?: [a-z\d#]+){0,2})"
    rf"|(?:[^\W\da-z]{{0,4}}是)? ?(?:{CHINESE_CHOICE})?(?P<chinese>[\w ]{{2,8}}?)(?:的?(?:{CHINESE_CHOICE}))?"
)
# With neither an article nor a code, a few words may be anything: "no, keep it".
_NAMING = re.compile(r"^(?:the|my|order) |\d|^\w+$|^\w+ one$|[\u4e00-\u9fff]")
_NO_THING = re.compile(r"\b(?:thanks?|thank you|yet|now|never|none|neither|nothing|not|later)\b|[不别没谢算]")


def replacement_in(text: str) -> str | None:
    """The words for what was meant, or "" after a bare "wrong one". None if the text is no such correction."""
    text = folded(text[: MAX_CHARACTERS + 1])
    is_question = "?" in text and not re.search(r"\b(?:instead|make (?:it|that))\b", text)
    if len(text) > MAX_CHARACTERS or is_question or not _CORRECTING.search(text):
        return None
    rest = " ".join(_PADDING.sub(" ", _CORRECTING.sub(" ", text)).split())
    if not rest:
        return "" if re.search(_WRONG_ONE, text) else None
    thing = _THING.fullmatch(rest)
    if not thing or not _NAMING.search(rest) or _NO_THING.search(rest):
        return None
    return thing["english"] or thing["chinese"]
