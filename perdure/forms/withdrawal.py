"""Whether a message takes back a request. No model is used, and all of the message must be accounted for."""

import re
from typing import Literal

from perdure.forms.agreement_phrases import ACTIONS
from perdure.forms.folding import folded
from perdure.forms.phrases import Phrases

# "named" says which request it means. "bare" means whatever was last spoken of. "unsure" may also ask for it again.
Withdrawal = Literal["named", "bare", "unsure"]

MAX_CHARACTERS = 200
_PAUSE = re.compile(r"[\s,.!?;:。、~…–—-]*")
_VERB = r"(?:cancel|withdraw|stop|scrap|scratch|drop|forget(?: about)?|call off|take back|retract|ignore|disregard)"
_CHINESE_VERB = "(?:取消|撤回|撤销|撤掉|停止)(?:掉|一下)?"
_WHICH = r"(?:my|the|that|this)(?: last| pending| earlier| previous)?"
_CHINESE_WHICH = "(?:我的?)?(?:刚才|之前)?的?(?:这个|那个|这笔|那笔)?"
_NOT_WANTED = r"(?:i |we )?(?:don'?t|do not|no longer) (?:want|need)"
_AFTER_ALL = r"(?: any ?more| after all| now)?"
_FILLERS = Phrases(
    (
        r"wait|hold on|hang on|actually|sorry|oh|oops|no|ok|okay|hmm+|please|pls|just|thanks|thank you|so|and|then",
        r"on second thoughts?|(?:can|could) you|i(?: want| would like|'d like| need) to|for me",
        "等等|等一下|等下|稍等|不好意思|抱歉|请|麻烦你?|帮我|我想|我要|还是|先|谢谢|[吧了啦啊哦]",
    )
)
_BARE = Phrases(
    (
        rf"{_VERB}(?: (?:that|it|this)(?: one)?)?|never ?mind(?: that)?|nvm|(?:call|take) (?:it|that) (?:off|back)",
        r"i(?:'ve| have)? changed my mind|(?:don'?t|do not) (?:do (?:it|that)|bother)",
        rf"{_NOT_WANTED} (?:it|that){_AFTER_ALL}",
        f"{_CHINESE_VERB}(?:它|这个|那个)?|算了|我?不(?:用|要|需要)了|我?改变?主意了",
    )
)
_THE_REQUEST = (rf"{_VERB} {_WHICH} (?:request|application)", f"{_CHINESE_VERB}{_CHINESE_WHICH}(?:请求|申请)")
_CANCELLING = ACTIONS[0]


def read_withdrawal(text: str, subject: str) -> Withdrawal | None:
    """`subject` is what the request is known by: its tool's name, and the message that made it."""
    if len(text) > MAX_CHARACTERS:
        return None
    text = folded(text)
    subject = folded(subject).replace("_", " ")
    kinds = {"filler": _FILLERS, "bare": _BARE, "named": Phrases((*_THE_REQUEST, *_naming(subject)))}
    found: dict[str, list[str]] = {kind: [] for kind in kinds}
    position = 0
    while (position := _after_pause(text, position)) < len(text):
        matches = [(match, kind) for kind, phrases in kinds.items() if (match := phrases.match(text, position))]
        if not matches:
            return None
        match, kind = max(matches, key=lambda each: each[0].end())
        found[kind].append(match[0])
        position = match.end()
    if not found["named"] and not found["bare"]:
        return None
    # Of a cancellation that waits, "cancel it" may only say the same again.
    is_echo = _CANCELLING.search(subject) and not found["named"] and any(map(_CANCELLING.search, found["bare"]))
    is_question = "?" in text and not re.search(r"\b(?:can|could) you\b", text)
    return "unsure" if is_echo or is_question else "named" if found["named"] else "bare"


def _after_pause(text: str, position: int) -> int:
    pause = _PAUSE.match(text, position)
    return pause.end() if pause else position


def _naming(subject: str) -> tuple[str, ...]:
    """Phrases that name the request by its action, such as "cancel the refund of A1002" or "don't refund it"."""
    action = next((action for action in ACTIONS if action.search(subject)), None)
    if action is None:
        return ()
    done = f"(?:{action.pattern})"
    noun = rf"{done}(?:lation|ment|ing)?(?: request)?"
    number = f"(?:{'|'.join(re.findall(r'[a-z]*[0-9][a-z0-9]*', subject)[:20]) or 'it'})"
    thing = rf"(?:(?:{_WHICH} )?(?:order |booking )?#?{number}|it|that|{_WHICH} (?:order|booking))"
    chinese_thing = rf"(?:(?:订单)? ?{number} ?的?)?"
    return (
        rf"(?:{_VERB}|never ?mind|{_NOT_WANTED}) (?:{_WHICH} |a )?{noun}(?: (?:of|for|on) {thing})?{_AFTER_ALL}",
        rf"(?:don'?t|do not) {done}(?: {thing})?{_AFTER_ALL}",
        rf"(?:{_CHINESE_VERB}{_CHINESE_WHICH}{chinese_thing}|我?(?:不要|不用|不想|不需要|别|不)){done}(?:申请|请求)?",
    )
