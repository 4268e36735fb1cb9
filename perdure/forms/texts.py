"""Answers to a field of text. Any words could be its value, so the rules look for those that are not."""

import re

from perdure.forms import asides
from perdure.forms.agreement import read_agreement
from perdure.forms.fields import Field
from perdure.forms.folding import folded

_PADDING = (
    r"(?:(?:sorry|um+|uh|hm+|well|oh|ok|okay|honestly|actually|no|please|嗯|呃|抱歉|不好意思|这个)[\s,.!。]*){0,4}"
)
_NO_ANSWER = re.compile(
    rf"{_PADDING}(?:(?:i|we)(?:'m| am|'d| would|'ll| will|'ve| have)? )?(?:really |still |just )?"
    r"(?:(?:do ?n'?t|do not|can'?t|cannot|can not) (?:really )?(?:know|remember|recall|say|tell|find"
    r"|have|understand|care)"
    r"|(?:have |got )?no (?:idea|clue)|not (?:really |quite )?(?:sure|certain|decided)|unsure|dunno|idk"
    r"|forg[eo]t(?:ten)?"
    r"|(?:rather|prefer) not(?: to)?(?: say| tell| answer)?|(?:don'?t|do not) want to (?:say|tell|answer|give|share)"
    r"|won'?t (?:say|tell)|not telling|none of your business|no comment|who knows|(?:haven'?t"
    r"|not) decided|skip|pass|tbd"
    r"|(?:let me|have to|need to|must) (?:check|see|look|think|ask|find)|tell you later|get back to you"
    r"|maybe(?: later)?"
    r"|later|not (?:now|yet)|wait|hold on|hang on|(?:just |give me |wait )?(?:a|one) (?:moment|minute"
    r"|sec|second)|whatever)"
    r"(?: (?:it|that|this|you|yet|now|right now|exactly|either|anymore|sorry|please|for now|about (?:it"
    r"|that)|one|up|why"
    r"|what (?:it is|to say|you mean)|off ?hand|at the moment|with me|(?:the|my|his|her"
    r"|their) \w+(?: \w+)?))*(?:[,.!;]|$)"
    rf"|{_PADDING}我?[也还真]?(?:不太?(?:知道|清楚|记得|确定|明白|方便说?|想说|告诉你)|记不[得清]|忘记?"
    r"|想不起来|没想好|找不到|跳过|随便"
    r"|保密|等一?下|等等|稍等|[想查问看找]一下|想想|查查|问问|待会儿?再?说?|以后再说|再说)[了啊呀吧呢哦]*(?:[,.!;。]|$)"
)
_SMALL_TALK = re.compile(
    r"(?:hi|hello|hey|good (?:morning|afternoon|evening)|thanks?(?: you)?|help(?: me)?|sorry|um+|hm+|huh"
    r"|what|why|lol|bye"
    r"|agent|human|[你您]好|谢谢|在吗|再见|帮助|什么|啥|呃|哦)(?: there)?\W*|\W*"
    r"|.{0,30}(?:(?:talk|speak) (?:to|with) (?:an? )?(?:real )?(?:person|human|agent|someone)|转人工"
    r"|人工客服|找人工)\W*"
)
_CORRECTION = re.compile(
    rf"{_PADDING}(?:wait\W+)?(?:i meant?\b(?! to (?!say))|make (?:it|that)\b|(?:it|that) should be\b"
    r"|correction\b|scratch that\b"
    r"|change (?:it|that|(?:the|my) .{1,30} to)\b|(?:that'?s|that is|that was) (?:wrong|not right"
    r"|a typo)|it'?s spel+(?:ed|t)\b"
    r"|my mistake\b|不对(?!劲)|[说写填打]错了|错了[,.!。]*$|改[成为]|应该是|更正|我是说|不是.{1,20}是)"
)
_HESITANT = re.compile(r"(?:actually|sorry|oops)\b|(?:no|nope|wait)[,.!]|其实|抱歉|不好意思|对不起|不是?,")
_GREETING = r"(?:(?:hi|hello|hey|ok|okay|sure|yes|[你您]好|好的)[,.! ]+)?"
_INTRODUCTION = re.compile(
    rf"(?i){_GREETING}(?:(?:it'?s|it is|that'?s|this is|i'?m|i am|call me|i live (?:in|at)|name'?s) "
    r"|我叫|我是|我住在|叫|是)?"
)
_BEFORE_LABEL = r"(?:wait\W+|不对[,，]?)?(?:change |把)?(?:(?:my|the|our) |我的?)?"
_AFTER_LABEL = r"(?:(?:is|was|should be|to)(?: actually)? |[:：] ?|应该是|是|叫|改[成为])"
_THANKS = re.compile(r"(?i)(?:[, ]+(?:thanks|thank you|please)|[,，]?谢谢)?[!。 ]*$")
# A name or a place has none of these, unless each of its words has a capital.
_SENTENCE_WORD = re.compile(
    r"n't\b|\b(?:i|me|my|we|you|your|it|its|is|am|are|was|not|no|never|have|has|want|need|know|think|maybe|probably|or"
    r"|but|if|same|what|why|how|that|this|please|sorry|just|will be|can|should|instead|later|anything|any|here|sure"
    r"|who|where|when|which|stop|go back|start|again|question|answer|tell|ask|asking|anonymous|secret"
    r"|private|today|tomorrow|to|for)\b"
)
_CHINESE_SENTENCE = re.compile(r"[我你您吗呢没]|不[是要想用知提填写记行能]|可能|或者|还是|一样|什么|暂时")
# A Chinese name is short, unless it is a firm's or is spelled out from another language.
_TOO_LONG_A_NAME = re.compile(r"[\u4e00-\u9fff，]{5,}(?<![司厂店行团院校所会心社部局])")
_PERSON = r"(?:(?:first|last|full|given|family|guest|customer|passenger|contact|patient) ?)?name|surname|姓名"
# A username may well be "support".
_CHOSEN_FREELY = re.compile(r"\b(?:user ?name|account|code|reference|team|department|project|product|file)\b")
_NOTHING = re.compile(r"(?:none|nothing|n/?a|nobody|unknown|无|没有)\W*")
_YES_OR_NO_QUESTION = re.compile(r"(?i)^(?:any\w*|do|does|did|is|are|have|has)\b|吗")


def declines(text: str) -> bool:
    """Whether the text says that there is no answer yet, as "I don't know" does."""
    return bool(_NO_ANSWER.match(_opening(text)))


def is_small_talk(text: str) -> bool:
    return bool(_SMALL_TALK.fullmatch(_opening(text)))


def is_request(field: Field, text: str) -> bool:
    """Whether the text asks for something else, in so few words that it could pass for the field's value."""
    is_name = field.is_short and not _CHOSEN_FREELY.search(field.words)
    return asides.asks_for_person(text) or (is_name and asides.asks_for_service(text))


def corrects(text: str) -> bool:
    return bool(_CORRECTION.match(_opening(text)))


def hesitates(text: str) -> bool:
    """Whether the text begins as a correction can, and as an answer can too."""
    return bool(_HESITANT.match(_opening(text)))


def labelled_text(field: Field, text: str) -> str | None:
    """The value in "my name is Ann" or "sorry, change the city to Rome"."""
    found = re.match(rf"(?i){_PADDING}{_GREETING}{_BEFORE_LABEL}(?:{field.label} ?){{1,3}}{_AFTER_LABEL}", text)
    return text[found.end() :] if found else None


def read_text(field: Field, text: str) -> str | None:
    """The value, without the words that introduce it. None if the text is not one."""
    if is_request(field, text):
        return None
    text = labelled_text(field, text) or text
    opening = _opening(text)
    if declines(text) or is_small_talk(text):
        return None
    # Pydantic would read a bare number as seconds.
    if field.schema.get("format") in ("date-time", "time", "duration") and re.fullmatch(r"[\d.+-]+", opening):
        return None
    agreement = read_agreement(text)
    if agreement.verdict != "unclear" and not agreement.rest and _is_only_an_acknowledgement(field, opening):
        return None
    return _short_text(field, text) if field.is_short else text


def _is_only_an_acknowledgement(field: Field, text: str) -> bool:
    """A review may be "great", and "no" answers "Any allergies?"."""
    if field.is_short:
        return True
    is_bare = re.fullmatch(r"(?:yes|yeah|no|nope|ok|okay|sure|好的?|是的?|嗯+|不)\W*", text)
    return bool(is_bare) and not (text.startswith(("no", "不")) and _YES_OR_NO_QUESTION.search(field.question))


def _short_text(field: Field, text: str) -> str | None:
    if len(text) > 300:
        return None
    introduction = _INTRODUCTION.match(text.replace("’", "'").replace("，", ","))
    start = introduction.end() if introduction else 0
    value = _THANKS.sub("", text[start:])
    # The stop of "Ann Lee." ends a sentence, and that of "Acme Ltd." is part of the name.
    value = re.sub(r"(?i)(?<!\bltd)(?<!\binc)(?<!\b[js]r)(?<!\bco)(?<!\b[a-z])\.$", "", value)
    words = value.split()
    is_capitalised = all(word[0].isupper() or word[0].isdigit() for word in words) and not value.isupper()
    is_capitalised = is_capitalised and not re.match(r"(?:No|Not|I|What|Why) ", value)
    is_sentence = _CHINESE_SENTENCE.search(value) or (_SENTENCE_WORD.search(_opening(value)) and not is_capitalised)
    if not words or is_sentence or _NOTHING.fullmatch(value.lower()) or declines(value):
        return None
    if re.fullmatch(_PERSON, field.words) and (_TOO_LONG_A_NAME.fullmatch(value) or not any(map(str.isalpha, value))):
        return None
    # "I'm busy" and "it's complicated" introduce nobody.
    return None if start and value.isascii() and value.replace(" ", "").isalpha() and value.islower() else value


def _opening(text: str) -> str:
    return folded(text[:400]).strip()
