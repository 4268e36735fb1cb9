"""How much of a message's meaning lies in the conversation before it. Word lists decide, in English and Chinese."""

import re
import unicodedata

from perdure.rag.search.terms import terms

# With more terms of its own than this, a message names its subject, whatever pronouns it also has.
MAX_OWN_TERMS = 3
# No message that leans on another is longer.
MAX_CHARACTERS = 200

ORDINAL = r"first|second|third|fourth|fifth|last|latter|former|other|same|both|either|\d+(?:st|nd|rd|th)"
CHINESE_CHOICE = (
    r"第[一二两三四五六七八九十\d]+[个個款种種单条项件]?"
    r"|(?:最后|前面|后面|另外?|[前后上下])一?那?[个款种单件]|[这那這]一?[个個款种種些件]"
)
_POINTER = re.compile(
    r"\b(?:it|its|they|them|their|he|she|him|his|her|those|these|ones?|the (?:latter|former|same)|more|else)\b"
    r"|\b(?:this|that)\b(?! (?:i|you|we)\b)"
    rf"|它|他们|她|{CHINESE_CHOICE}|[这那][里儿]|详细|还有呢"
)
# This "it" stands for nothing.
_EMPTY_IT = re.compile(
    r"\b(?:is it|it is|it's) (?:possible|ok|okay|true|necessary)\b|\bit (?:takes?|costs?) (?:to|for)\b"
)
_CONTINUATION = re.compile(r"^\W*(?:(?:and|also|but|so|then|what about|how about)\b|那|还有)|呢\W*$")
_COURTESY = re.compile(
    r"(?:\b(?:ok|okay|thanks|thank you|so much|great|got it|i see|that's (?:all|it)|no)\b"
    r"|好的?|谢谢|知道了|不用了?|\W)*+"
)
# They ask, or point, and name no subject.
_EMPTY_WORDS = re.compile(
    r"\b(?:about|also|am|any|been|could|did|else|get|go|had|has|have|he|her|him|his|its|know|let|like|many|may|me|"
    r"more|much|ok|okay|ones?|our|please|really|she|should|so|some|tell|thanks?|them|those|us|want|we|were|when|"
    rf"where|which|who|why|would|yes|you|your|{ORDINAL})\b|['’](?:s|t|d|ll|re|ve|m)\b"
    rf"|{CHINESE_CHOICE}|请问|介绍|一下|告诉|详细|可以|能不能|有没有|是不是"
    r"|怎么样|怎么|什么|多少钱?|多久|多长|哪里|[他它我你]们|那么|还有"
    r"|[它他她我你您这那的了吗呢吧啊呀是有要能想在请说]"
)


def folded(text: str) -> str:
    """Chinese is set apart from the letters beside it, so that those have word boundaries."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return re.sub(r"(?<=[a-z])(?=[\u4e00-\u9fff])|(?<=[\u4e00-\u9fff])(?=[a-z])", " ", plain)


def own_words(text: str) -> str:
    """What is left of a message without the words that only ask or point."""
    return " ".join(_EMPTY_WORDS.sub(" ", folded(text)).split())


def own_terms(text: str) -> list[str]:
    return list(dict.fromkeys(terms(own_words(text))))


def is_courtesy(text: str) -> bool:
    """Whether the message, like "OK, thanks", closes what came before and asks nothing more about it."""
    return bool(_COURTESY.fullmatch(folded(text[:MAX_CHARACTERS])))


def leans(text: str) -> bool:
    """Whether the message cannot be understood alone, as "And how much is it?" cannot."""
    if len(text) > MAX_CHARACTERS:
        return False
    own = own_terms(text)
    if not own:
        return True
    return len(own) <= MAX_OWN_TERMS and bool(_POINTER.search(_EMPTY_IT.sub(" ", folded(text))))


def continues(text: str) -> bool:
    """Whether the message leans or, like "And the warranty?", may do so."""
    return leans(text) or (len(own_terms(text)) <= MAX_OWN_TERMS and bool(_CONTINUATION.search(folded(text))))
