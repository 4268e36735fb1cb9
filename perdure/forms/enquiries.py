"""Requests for a fact, such as "what's the address?", which may follow a yes without weakening it.

A request must have one of the forms listed here. The thing that it asks about can be any noun, so its words are also
checked for those that would set a condition, offer another value, or doubt the action.
"""

import re

MAX_WORDS = 30
_FACT = (
    r"(?:address|(?:tele)?phone|number|contact|price|cost|total|fare|rating|details|name|station|location|directions"
    r"|receipt|invoice|reference|confirmation|link|website|duration|genre|year|rate|cuisine|menu|hours)"
)
_WHOSE = r"(?:(?:the|their|there|its|his|her|an?|your) )"
# Another word before the fact could choose one: "I want the Paris address".
_WHICH = (
    r"(?:[a-z]+'s|street|full|exact|complete|user|users|customer|average|venue|hotel|restaurant|property|apartment|bus"
    r"|arrival|departure|destination|tracking|booking|order|rental|ride|email|nightly)"
)
_FACTS = rf"{_WHOSE}?(?:{_WHICH} ){{0,2}}{_FACT}"
_LEAD = re.compile(
    r"(?:(?:and|also|please|so|oh|just|kindly|btw|by the way|thanks|thank you)\b[ ,]*|请问|顺便问一下|还有|那么?|,)*"
)
_YOU = r"(?:(?:can|could|would|will) you (?:(?:please|also|kindly|just) ){0,2})"
_TELL = (
    r"(?:tell (?:me|us)|let (?:me|us) know|inform me|do you know|(?:can|could|may) i(?: also| please)? know"
    r"|i(?: also)?(?: need| want| would like|'d like) to know|i(?: wonder| was wondering|'m wondering))"
)
_GIVE = (
    rf"(?:{_YOU}?(?:give|get|send|provide|find(?: out)?|email|text|share|check|show|look up|help)(?: me| us)?(?: with)?"
    r"|(?:can|could|may) i(?: also| please)?(?: have| get|'ve)|do you have"
    r"|i(?: also| will|'ll)?(?: need| want| would like|'d like))"
)
_OPEN_QUESTION = re.compile(
    r"(?:(?:from|to|in|at|on) )?(?:what|which) (?!an? )[a-z]+|what'?s"
    r"|(?:where|when|who)(?: exactly)?(?:'?s| (?:is|are|was|am|do|does|did|will|can|would))\b"
    r"|who (?:stars?|directed|acts|acted|sings|sang|wrote|plays)\b"
    r"|how (?:much|many|long|far|expensive|pricey|costly|big|soon|early|late|good|well|is|are|do (?:they|people))\b"
    r"|how (?:do|can|will) i (?:get|find|reach|contact|call|pay|track)\b"
    rf"|{_YOU}?{_TELL}\b|{_YOU}?(?:check|confirm|find out|see) (?:if|whether)\b|{_GIVE} {_FACTS}"
)
_CLOSED_QUESTION = re.compile(
    r"(?:is|are|was|does|did|has|will|would) (?:it|they|there|the|this)\b|do they\b"
    r"|(?:will|do) (?:i|we) (?:get|receive)\b"
    r"|(?:is|are) (?:[a-z]+ ){1,2}(?:allowed|permitted|available|included|welcome)\b"
    r"|can (?:i|we) (?:bring|smoke|park|sit|eat)\b"
)
_FRAGMENT = re.compile(rf"{_WHOSE}?(?:{_FACT}(?: |,|and|please)*)+|[a-z]+ (?:allowed|permitted|included)")
_CHINESE_QUESTION = re.compile(
    r"[^,]{0,12}(?:什么|哪里|哪儿|在哪|多少|多久|多长时间|多远|几点|几天|怎么(?:走|去|联系|查|付款|支付))[^,]{0,8}"
    r"|[^,]{0,8}(?:有|含|包括|提供|会收到|会发|会通知)[^,]{1,10}吗"
    r"|(?:能|可以|麻烦)?(?:告诉我|发我|给我发?)一?下?[^,]{0,4}(?:地址|电话|价格|单号|发票|收据)吗?"
)
# After "tell me", "if" means "whether" and sets no condition.
_WHETHER = re.compile(
    r"\b(?:(?:tell me|know|check|confirm|find out|see|wonder|wondering|and) (?:if|whether)(?: or not)?)\b"
)
_WORDS = re.compile(r"[a-z' ,-]+")
_RESERVATION = re.compile(
    r"n't\b|\b(?:but|if|unless|only|provided|providing|assuming|as long as|except|though|although|however|otherwise"
    r"|because|since|depend\w*|case|not|no|never|dont|cant|wont|nor|without|wait\w*|hold|hang|stop|pause|first|before"
    r"|until|till|after|once|yet|later|then (?=\w)|still|again"
    r"|second|moment|think\w*|decid\w*|consider\w*|maybe|perhaps"
    r"|actually|instead|rather|prefer\w*|other|others|another|else|different|alternatives?|options?|cheaper|earlier"
    r"|better|bigger|smaller|larger|sooner|more|less|fewer|chang\w*|switch\w*|swap|mov(?:e|ing)|make|add|remove|keep"
    r"|modify|update|upgrade|resched\w*|postpone|delay|cancel\w*|undo\w*|revers\w*|refundable|back|possible|mean|meant"
    r"|sure|really|right|correct|wrong|mistake"
    r"|why|happens?|point|hell|catch|said|say|asked|told|agree\w*|should"
    r"|(?:what|how) about|which (?:one|booking|order)|what for|talking|doing|necessary"
    r"|safe|final|scam|joke|kidding|ready"
    r"|so|penalty|money|lower|lowest|too late|discount\w*|cheapest|best|new|seat|for you|how much for|choose"
    r"|what (?:one|booking|order)|(?:what|who)(?:'?s| is| was| are) (?:this|that|it|you)(?: for| about)?$"
    r"|(?:is|was) (?:it|this) (?:the|my|for|on|at|to)|(?:is|are) (?:it|this|they) free"
    r"|when (?:i|we|my|you|it|the|they|he|she)|lose|one|two|three|four|five|six|seven|eight|nine|ten|half|both"
    r"|today|tonight|tomorrow|next|morning|afternoon|evening|weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b"
    r"|[\d但不没别先再等才只改换另若]|可是|如果|除非|要是|的话|前提|之前|以后|之后|其他|其它|还是|或者"
    r"|为什么|凭什么|干什么|做什么"
    r"|你是|都|问问|看看|想想|哪里哪里"
    r"|说什么|什么意思|取消|撤销|反悔|考虑|确定|真的|问题|便宜|更|[今明后]天|周[一二三四五六日末]|星期"
    r"|[一二两三四五六七八九十][个位人间张点号]"
)
# What follows "and" must ask too: "tell me the total and send it to Bob" gives an order.
_JOINED_ORDER = re.compile(
    rf"\b(?:and|or) (?!{_WHOSE}|(?:[a-z]+ )?{_FACT}|(?:(?:from|to|in|at) )?(?:wh(?:at|ich|ere|en|o|ether)|how)"
    r"|(?:if|not|is|have|serve|offer|allow|are|do|does|will|can you|also|tell me|[a-z]+(?: from| at| to)?$)\b)"
)
# These hold a word of reservation, and are none.
_HARMLESS = re.compile(
    r"\b(?:[a-z]+ years? (?:ago|back)|or not$|how long (?:before|until)|the money(?= (?:arrive|reach|get)))"
)
_TERMS = re.compile(r"\b(?:fees?|charges?|charged|penalty|free|refund\w*|cost|price|pay|how much)\b|[费钱价扣退]")
_CHARGE = re.compile(r"\b(?:fees?|charges?|charged|free|refund\w*)\b")
_NEXT_CLAUSE = re.compile(r",(?! ?(?:and|or|like|please|too|thanks|thank you)\b)")
_STATEMENT = re.compile(
    r"\b(?:i'll|i'd|i will (?!be|have|arrive)|let me(?! know)|let's|i (?:want|need|have"
    r"|would like)(?! to (?:know|go|call|pay)))\b"
)


def is_enquiry(sentence: str, is_question: bool) -> bool:
    """`sentence` is in lower case, and `is_question` says whether a question mark ends it."""
    lead = _LEAD.match(sentence)
    sentence = sentence[lead.end() if lead else 0 :]
    clauses = [clause.strip() for clause in _NEXT_CLAUSE.split(sentence) if clause.strip()]
    return bool(clauses) and all(_asks_for_fact(clause, is_question) for clause in clauses)


def asks_about_terms(text: str) -> bool:
    """Whether the text asks what the action costs, which a person may want to know before agreeing."""
    return bool(_TERMS.search(text))


def _asks_for_fact(clause: str, is_question: bool) -> bool:
    if len(clause.split()) > MAX_WORDS or _RESERVATION.search(_HARMLESS.sub("", _WHETHER.sub(" ", clause))):
        return False
    if _JOINED_ORDER.search(clause) or (_WHETHER.search(clause) and _CHARGE.search(clause)):
        return False
    if not _WORDS.fullmatch(clause):
        is_conditional = clause.endswith("吗") and asks_about_terms(clause)
        return clause.isalpha() and bool(_CHINESE_QUESTION.fullmatch(clause)) and not is_conditional
    opening = _OPEN_QUESTION.match(clause)
    # The answer to "is there a fee?" could take the yes back.
    if not opening and not asks_about_terms(clause):
        opening = _CLOSED_QUESTION.match(clause)
    if opening:
        return not _STATEMENT.search(clause, opening.end())
    return (is_question or clause.endswith("please")) and bool(_FRAGMENT.fullmatch(clause))
