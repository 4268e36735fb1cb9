"""Fixed wording in several languages."""

import re

Wording = str | dict[str, str]

_SCRIPTS = {"ja": r"[\u3040-\u30ff]", "ko": r"[\uac00-\ud7af]", "zh": r"[\u4e00-\u9fff]"}


def choose(wording: Wording, locale: str) -> str:
    """The exact locale, else its language, else English, else the first that is given."""
    if isinstance(wording, str):
        return wording

    def tag(name: str) -> str:
        return name.lower().replace("_", "-")

    texts = {tag(name): text for name, text in wording.items()}
    language = tag(locale).partition("-")[0]
    regional = [name for name in texts if name.startswith(f"{language}-")]
    return next(texts[name] for name in (tag(locale), language, *regional, "en", *texts) if name in texts)


def locale_of(text: str) -> str | None:
    """The language of a text whose script gives it away."""
    return next((locale for locale, script in _SCRIPTS.items() if re.search(script, text)), None)
