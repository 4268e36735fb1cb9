"""The phrases, in English and Chinese, that a yes or a no is made of. They are matched against lower-case text."""

import re

from perdure.forms.phrases import Phrases

_VERY = r"(?:(?:all|very|really|just|exactly|absolutely|totally|perfectly|quite|so|about|indeed|entirely|pretty) ){0,2}"
_PRAISE = (
    r"(?:correct|great|perfect|ideal|excellent|wonderful|awesome|lovely|fantastic|terrific|brilliant|splendid|amazing"
    r"|super|superb|fabulous|spot on|confirmed)"
)
_GOOD = rf"(?:{_PRAISE}|right|good|fine|cool)"
_FAIR = r"(?:ok|okay|alright|all right|nice|valid|acceptable|true|accurate|satisfactory|suitable|in order)"
_THING = (
    r"(?:booking|reservation|order|appointment|payment|transfer|purchase|refund|tickets?|request|cancellation|details"
    r"|information|info|plan)"
)
_IT = (
    r"(?:that|this|it|these|those|everything|all(?: of (?:that|it|this))?|(?:that|this) one"
    rf"|(?:all )?(?:th[eo]se|the|that|this) {_THING})"
)
_IS = r"(?:'s| is| are|s|'ll be| will be| would be|'d be| should be| sure is| (?:seems?|appears?) to be)"
_SEEMS = r"(?:sound'?s?|looks?|seems?|appears?)"
_ME = r"(?: (?:to|for|with|by) (?:me|us|my needs)| from my side)"
_FOR_ME = rf"{_ME}?"
_WANTED = r"(?:want(?:ed)?|need(?:ed)?|said|meant|asked for|requested|would like|like|looking for|after|had in mind)"
_OBJECT = rf"(?:it|that|this|them|(?:the|my|this|that) {_THING})"
_WILL = r"(?: will| would|'ll|'d| should| does)"
_WORKS = rf"(?:{_IT}{_WILL}?(?: all)? works?|works)(?: out)?{_FOR_ME}(?: {_VERY}(?:{_GOOD}|well|perfectly|nicely))?"

_YES = (
    r"ye+s+|y|yeah?|yep|yup|ya|yah|aye|oh yes|sure(?: thing)?|for sure|of course|certainly|absolutely|definitely",
    rf"exactly|precisely|indeed|true|affirmative|agreed?|approved?|granted|confirm|deal|{_VERY}{_PRAISE}{_FOR_ME}",
    rf"no problem|not a problem|no objections?|by all means|all good|good to go|{_VERY}(?:{_GOOD}|{_FAIR}){_ME}",
    rf"(?:you (?:can|may) )?(?:go ahead|proceed|continue|carry on)(?: with (?:{_OBJECT}|{_THING}(?: it)?))?",
    rf"go for it|(?:let's |lets |just )?do (?:it|that|so)|please do(?: (?:it|that|so))?|confirm {_OBJECT}",
    rf"(?:i|we)(?: would like to|'d like to| want to| do)? (?:confirm|agree|approve|accept|consent)(?: {_OBJECT})?",
    r"i sure do|i(?:'m| am) sure|you got it|you(?:'ve| have) got it|you have my (?:approval|permission)|make it happen",
    rf"you(?: got|'ve got| have got| have) (?:it|that|everything) {_VERY}(?:right|correct)",
    rf"{_IT}{_IS} {_VERY}(?:{_GOOD}|it|the one){_FOR_ME}|{_IT}{_IS} {_VERY}{_FAIR}{_ME}",
    rf"(?:{_IT}(?:'s)? (?:all )?)?{_SEEMS} {_VERY}(?:{_GOOD}|{_FAIR}|like a (?:good )?plan){_FOR_ME}",
    rf"(?:sounds like )?{_WORKS}{_FOR_ME}|{_IT}{_WILL} do {_VERY}(?:fine|nicely)",
    rf"(?:{_IT},?{_WILL}? )?suits? (?:me|us|my needs)(?: {_VERY}(?:well|fine|perfectly))?",
    rf"(?:{_IT}{_IS} {_VERY}|just |exactly )(?:what|the one) (?:i|we)(?:'m| am| was|'ve|'d| have)? {_WANTED}",
    rf"(?:i'm|i am|we're|we are) {_VERY}(?:good|fine|ok|okay|happy) with (?:that|it|this)",
    rf"you(?:'re| are) {_VERY}(?:right|correct|spot on)|(?:i|we)(?: would|'d)? (?:like|love|want) (?:that|it)",
    "是的?|是啊|对的?|对啊|對的?|没错|沒錯|没有?问题|沒有?問題|没有?意见|正确|我?(?:同意|确认|确定|確認|確定)|当然了?",
    "可以的?|(?:要|需要|有)的?(?!确)|愿意|就这样[办做]|就这么[办定]了?|就是这样|请?继续吧?|确认吧|(?:信息|确认)?无误|都对|👍|✅|👌",
)
# These can also mean no more than "I have heard you".
_OK = (
    rf"ok|okay|okey|k|kk|alright|all right|right|nice|sweet|{_VERY}(?:good|fine|cool|right)",
    "好[的啊呀吧滴嘞哒]?|行[啊吧的]?|嗯+|太好了|很好|挺好的?",
)
_NO = (
    r"(?:yeah,? )?no+|n|nope|nah|false|negative|wrong|incorrect|never|no way|never ?mind|forget it|stop|not really",
    r"(?:absolutely|definitely|certainly|of course|please do|better|(?:i'd |i would )?rather) not|not at all|no need",
    rf"{_IT}(?:{_IS} (?:not (?:right|correct|it)|wrong|incorrect)| isn't(?: right| correct)?|{_IS} not)",
    r"(?:i |we )?(?:don'?t|do not)(?: (?:do|want|need) (?:it|that|this))?|i (?:decline|disagree|refuse)",
    r"i(?:'m| am) not|i (?:haven't|have not|didn't|did not)",
    "(?:当然)?不(?:是的?|对|對|要|用|行|好|可以|需要|同意|确认|正确|愿意|必)?[了啦]?|否|没有?|沒有?|算了吧?|错了|别|👎|❌",
)
# These say nothing alone, and change nothing beside a yes or a no.
_COURTESY = (
    r"please|pls|plz|thanks?(?: you)?(?: (?:so|very) much| a lot| a bunch| kindly"
    r"| in advance)?(?: for (?:that|this|your help|the help))?",
    r"thx|ty|many thanks|cheers|(?:much |i )?appreciated?(?: it)?|sir|madam|ma'am|sorry|i'm sorry|actually(?=,? no)",
    "谢谢[你您]?了?|謝謝|多谢|感谢|麻烦[你您]?了|辛苦了|抱歉|不好意思|[啊呀啦哈哦]|[🙏😊🙂😀\ufe0f\U0001f3fb-\U0001f3ff]",
)
# These support a yes but are not one: alone, "that's okay" is often a polite refusal.
_SUPPORT = (
    rf"{_IT}{_IS} {_VERY}{_FAIR}|{_IT} is|is {_GOOD}|{_IT}(?: will|'ll) do",
    r"i (?:do|am|have|did|would(?! like))|we (?:do|are)",
    r"and (?=go ahead|proceed|thank|please do|it |that|valid|correct|book|cancel)|valid|to (?:proceed|do it)|to hear",
    rf"{_IT} (?:does(?: it)?|sure is|suits|will|would)|{_IT}{_IS} (?:the|my) {_THING}|well done|good job|go on",
    r"(?:i|we) need it|(?:i'd|i would) like to do (?:it|that)",
    r"(?:right )?now|right away|then|that one",
    "不错|就这样|就这个|就是这个|就这样吧",
)

_ACTION_WORDS = (
    ("cancel", "取消|退订"),
    ("refund", "退款|退钱|退(?![货订房])[掉了]?"),
    ("return", "退货"),
    ("delete|remove", "删除|删掉"),
    ("pay|charge", "支付|付款"),
    ("send|transfer|make the transfer", "发送|转账"),
    ("book|reserve|schedule|make the (?:reservation|booking|appointment)|reservation|appointment", "预订|预定|预约|订"),
    ("buy|order|purchase|place the order", "购买|下单|买"),
    ("submit|file", "提交"),
)
ACTIONS = [re.compile(rf"(?<![a-z])(?:{english})|{chinese}") for english, chinese in _ACTION_WORDS]
_ENGLISH_VERB = "|".join(english for english, _ in _ACTION_WORDS)
_CHINESE_VERB = "|".join(chinese for _, chinese in _ACTION_WORDS)
_ACTION = (
    rf"(?:you can |just |i want to |i'd like to )?(?:{_ENGLISH_VERB})(?: {_OBJECT})?(?: for me)?",
    rf"(?:请|麻烦你?|那就?|就|直接)?(?:帮我|给我)?(?:{_CHINESE_VERB})(?:订单|预订|它)?吧?",
)

KINDS = {
    "yes": Phrases(_YES),
    "ok": Phrases(_OK),
    "no": Phrases(_NO),
    "courtesy": Phrases(_COURTESY),
    "support": Phrases(_SUPPORT),
    "action": Phrases(_ACTION),
}
# Without one of these, a word such as "refund" or "schedule" may only name a subject.
COMMAND = re.compile(rf"(?:{_ENGLISH_VERB}) (?:it|that|this|them|please)\b|please (?:{_ENGLISH_VERB})|{_CHINESE_VERB}")
ORDER_AS_NOUN = re.compile(r"\b(?:for|of|on|the|your|this) order\b|订单")
NEGATION = re.compile(
    r"n't\b|\b(?:no|non|not|without|instead|or|keep|waive|stop|decline|reject|skip)\b|[不无没别]|放弃|还是|拒绝"
)
APOLOGY = re.compile(r"sorry|抱歉|不好意思")
PLAIN_YES = re.compile(r"yes\b|是的|确认|确定|对")
PROBLEM = re.compile(r"problem|objection|问题|問題|意见")
SARCASM = re.compile(r"(?:yeah?|ya|sure)\W+right\W*$")
NEW_CLAUSE = re.compile(r"(?:i|we|it|this|that|make|change|actually|just|instead|let's|can|could|wait)\b")
CHANGE_OF_MIND = re.compile(r"\b(?:yes|yeah|go ahead|do it|proceed|kidding)\b|是的|好的|继续|开玩笑")
DOUBT = re.compile(
    r"\b(?:sure|know|idea|maybe|perhaps|unless|if|remember|mind|care|understand)\b|知道|清楚|确定|可能|也许|如果|除非"
)
