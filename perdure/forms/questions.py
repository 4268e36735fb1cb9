"""The wording of questions, where the app gives none."""

from collections.abc import Mapping

from perdure.spec.schemas import fields_of
from perdure.spec.values import Json
from perdure.spec.wording import Wording, choose

_QUESTIONS = {
    "file": {"en": "Please attach this: {what}.", "zh": "请上传：{what}。"},
    "choice": {"en": "Please choose one for this: {what} ({choices}).", "zh": "请选择：{what}（{choices}）。"},
    "boolean": {"en": "Please answer yes or no: {what}.", "zh": "请回答是或否：{what}。"},
    "other": {"en": "Please tell me this: {what}.", "zh": "请提供：{what}。"},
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
    "other": {"en": "That does not fit: {cause}.", "zh": "该内容不符合要求：{cause}。"},
}


def is_file(field: Json) -> bool:
    return "file" in (field.get("format"), field.get("items", {}).get("format"))


def question(schema: Json, name: str, given: Mapping[str, Wording], locale: str) -> str:
    if name in given:
        return choose(given[name], locale)
    field = fields_of(schema).get(name, {})
    kind = "file" if is_file(field) else "choice" if "enum" in field else field.get("type")
    what = (field.get("description") or name.replace("_", " ")).rstrip(".。")
    wording = _QUESTIONS[kind if kind in ("file", "choice", "boolean") else "other"]
    return choose(wording, locale).format(what=what, choices=", ".join(map(str, field.get("enum", ()))))


def complaint(cause: str, locale: str) -> str:
    """`cause` is "date" or "amount" for a value that could be read two ways, and else a validator's message."""
    cause = cause.removeprefix("Value error, ").rstrip(".")
    return choose(_COMPLAINTS.get(cause, _COMPLAINTS["other"]), locale).format(cause=cause)
