"""The words that may stand around a value, in English and Chinese, by the part that they play.

A word that is not listed here could change what the value means, as "before", "per" and "or" do.
"""

import re
from typing import Literal

from perdure.forms.phrases import Phrases

Role = Literal["filler", "request", "pause", "and", "not", "from", "to", "correction", "change", "instead", "sorry"]

_WANT = r"(?:i|we)(?: want| need| would like|'d like| wish| am looking|'m looking)"
_VERB = (
    r"(?:book|reserve|file|make|claim|order|submit|report|open|start|request|rent|buy|pay|send|transfer|schedule|get"
    r"|return|cancel|track|apply for)"
)
# The noun of "I want to book a table" can be any word but these.
_NOUN = r"(?!(?:before|after|under|over|by|not|no|except|without|but|or|than|near|since|from|to|till|until)\b)[a-z]+"
_WORDS: dict[Role, str] = {
    "filler": (
        r"it'?s|it'll|it|that'?s|that|this|there|is|are|am|was|were|be|will|would|the|an?|my|our|for|on|of|with|at"
        r"|(?:i|we)(?:'m|'re|'d|'ll|'ve)?|us|me|(?:want|need|like)(?: to)?|take|have|prefer|choose|pick"
        r"|use|go (?:with|for)"
        r"|let'?s(?: say| do)?|please|pls|thanks|thank you|ok|okay|yes|yeah|sure|hi|hello|hey|oh|um+|uh|well|so|then"
        r"|just|only|exactly|in total|in all|altogether|comes to|came to|costs?|paid|spent|stay(?:ing)?"
        r"|number|option|here"
        r"|(?:is|would be|will be) (?:fine|good|great)|works(?: for (?:me|us))?"
        r"|我们?|的|是|就|要|想|选择?|用|在|于|为|有|住|个|名|共|一共|总共|花了|吧|啊|呀|哦|嗯|了|好的?"
        r"|请|麻烦|谢谢|[你您]好|那|就行|就好"
    ),
    "request": (
        rf"(?:(?:{_WANT} to|(?:can|could|may) (?:i|we|you)) )?{_VERB}(?: (?:an?|my|the)(?: new)? {_NOUN})?"
        r"|(?:可以|能|帮我|给我)?(?:申请|办理|预订|预约|预定|订|理赔|报销|退款|退货|购买|买|转账|查询)(?:一下)?"
    ),
    "pause": r"[,.;!。、\n]| [-–—] ",
    "and": r"and|&|和|还有",
    "not": r"not|no|isn't|wasn't|(?:don't|do not) (?:want|need)|instead of|rather than|而?不是|不要|不想要",
    "from": r"from|starting(?: on| from)?|从|自",
    "to": r"to|until|till|through|到|至|(?<=[改换])[成为]",
    "correction": (
        r"(?:no+|nope)(?= ?[,.!]| (?:i|it|it's|its|wait|sorry|make|actually)\b)|i meant?(?: to say)?|meant|correction"
        r"|(?:(?:can|could) (?:you|we) (?:please )?)?make (?:it|that)|should (?:be|have been)|wait"
        r"|(?:hang|hold) on|i said|scratch that"
        r"|(?:(?:that's|that is|is|was) )?(?:wrong|incorrect|not right)|my (?:mistake|bad)|typo|i made a mistake"
        r"|不对|(?:不是?|等等)(?=[,.!。])|[说写填打弄搞]?错了|应该是|更正|我是说|我的意思是"
    ),
    "change": r"(?:(?:can|could) (?:you|i|we) (?:please )?)?(?:change|move|switch|update|correct)|把|[改换]",
    "instead": r"actually|instead|其实",
    "sorry": r"(?:i'm )?sorry|oops|whoops|抱歉|不好意思|对不起",
}
ROLES = {role: Phrases((words,)) for role, words in _WORDS.items()}
_COMMON = re.compile(r"none|other|any|maybe|later|help|cancel|skip|what|why|unsure|unknown|dunno|forgot")


def is_common_word(word: str) -> bool:
    """Whether the word is too ordinary to be taken for a code or a choice wherever it appears."""
    matches = (phrases.match(word, 0) for phrases in ROLES.values())
    return bool(_COMMON.fullmatch(word)) or any(match and match.end() == len(word) for match in matches)
