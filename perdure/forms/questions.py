"""The wording of questions, and of why an answer was not taken."""

from perdure.spec.schemas import fields_of
from perdure.spec.values import Json
from perdure.spec.wording import choose

_QUESTIONS = {
    "file": {"en": "Please attach this: {what}.", "zh": "请上传：{what}。"},
    "choice": {"en": "Please choose one for this: {what} ({choices}).", "zh": "请选择：{what}（{choices}）。"},
    "boolean": {"en": "Please answer yes or no: {what}.", "zh": "请回答是或否：{what}。"},
    "other": {"en": "Please tell me this: {what}.", "zh": "请提供：{what}。"},
}
_ONLY_THE_ANSWER = {
    "en": "I can't be sure what to put down. Please write only the answer.",
    "zh": "无法确定要填什么，请只写答案。",
}
_COMPLAINTS = {
    "date": {
        "en": "I can't be sure which day that is. Write it as 2027-01-31.",
        "zh": "无法确定是哪一天，请写成 2027年1月31日。",
    },
    "amount": {
        "en": "I can't be sure which number that is. Write it as 1234.50.",
        "zh": "无法确定是多少，请写成 1234.50。",
    },
    "choice": {"en": "I can't be sure which one you want.", "zh": "无法确定您要选哪一项。"},
    "boolean": {"en": "I can't be sure whether that is a yes or a no.", "zh": "无法确定您的回答是“是”还是“否”。"},
    "correction": {
        "en": "I can't be sure what to change, so let me ask again.",
        "zh": "无法确定要改成什么，请再回答一次。",
    },
    "needed": {
        "en": "I need this to go on. To stop, write “cancel”.",
        "zh": "需要这项信息才能继续。如不想继续，请发送“取消”。",
    },
    "text": _ONLY_THE_ANSWER,
    "code": _ONLY_THE_ANSWER,
    "email": _ONLY_THE_ANSWER,
    "other": {"en": "That does not fit: {cause}.", "zh": "该内容不符合要求：{cause}。"},
}


def is_file(field: Json) -> bool:
    return "file" in (field.get("format"), field.get("items", {}).get("format"))


def default_question(schema: Json, name: str, locale: str, choices: list[str] | None = None) -> str:
    field: Json = fields_of(schema).get(name, {}) | ({"enum": choices} if choices else {})
    kind = "file" if is_file(field) else "choice" if "enum" in field else field.get("type")
    what = (field.get("description") or name.replace("_", " ")).rstrip(".。")
    wording = _QUESTIONS[kind if kind in ("file", "choice", "boolean") else "other"]
    return choose(wording, locale).format(what=what, choices=", ".join(map(str, field.get("enum", ()))))


def complaint(cause: str, locale: str) -> str:
    """`cause` is one from `Reading.unclear`, or else a validator's message."""
    cause = cause.removeprefix("Value error, ").rstrip(".")
    return choose(_COMPLAINTS.get(cause, _COMPLAINTS["other"]), locale).format(cause=cause)
