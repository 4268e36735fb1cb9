"""Text that YAML reads otherwise than its author most likely meant."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.error import YAMLError
from ruamel.yaml.tokens import ScalarToken, Token

from perdure.runtime.findings import Finding

# Unicode's other spaces, which come with text pasted from a web page or typed with a Chinese keyboard.
_ODD_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")
# A postcode or a telephone number.
_SURELY_TEXT = re.compile(r"[-+]?0\d.*|\+\d{5,}")
_PERHAPS_TEXT = re.compile(r"\+.*|-?0[xob].*|\d+[eE]\d+")
# Around other scripts, curly quotes are usually meant.
_CURLY_QUOTED = re.compile("[“‘]([ -~]*)[”’]")
_NUMBER_SIGN = re.compile(r" #\d")


def changed_number(path: Path, node: ScalarNode, value: object) -> Iterator[Finding]:
    is_error = bool(_SURELY_TEXT.fullmatch(node.value))
    if is_error or _PERHAPS_TEXT.fullmatch(node.value):
        cause = f"YAML reads {node.value} as the number {value}."
        fix = f'Write "{node.value}" in quotes if it is text, or {value} if it is a number.'
        yield Finding(path, node.start_mark.line + 1, cause, fix, warning=not is_error)


def markdown_fence(path: Path, text: str) -> Iterator[Finding]:
    if fence := re.match(r"\s*```", text):
        cause = "The file begins with a Markdown code fence, which is not YAML."
        yield Finding(path, fence[0].count("\n") + 1, cause, "Remove both lines of ```.")


def changed_text(path: Path, node: ScalarNode, text: str) -> Iterator[Finding]:
    if node.style is not None:
        return
    if quoted := _CURLY_QUOTED.fullmatch(node.value):
        cause = "Curly quotes are not YAML's quotes, so they are part of this value."
        yield Finding(path, node.start_mark.line + 1, cause, f'Write "{quoted[1]}".', warning=True)
    if _NUMBER_SIGN.match(text, node.end_mark.index):
        cause = f"The # begins a comment, so the text ends after {node.value[-30:]!r}."
        yield Finding(path, node.end_mark.line + 1, cause, "Put the whole text in quotes.", warning=True)


def odd_spaces(path: Path, text: str) -> list[Finding]:
    """The odd spaces that stand where a plain one is meant. They are errors if they change the file's structure."""
    if not _ODD_SPACE.search(text):
        return []
    meant = _tokens(_ODD_SPACE.sub(" ", text))
    if meant is None:
        return []
    same_structure = list(map(type, meant)) == list(map(type, _tokens(text) or ()))
    scalars = [token for token in meant if isinstance(token, ScalarToken)]
    by_line: dict[int, Finding] = {}
    for match in _ODD_SPACE.finditer(text):
        if not _is_content(text, match.start(), scalars, same_structure):
            line = text.count("\n", 0, match.start()) + 1
            name = f"{unicodedata.name(match[0]).lower()} (U+{ord(match[0]):04X})"
            cause = f"This line has the character {name}, which YAML reads as text and not as a space."
            by_line.setdefault(line, Finding(path, line, cause, "Type a plain space in its place.", same_structure))
    return list(by_line.values())


def _is_content(text: str, at: int, scalars: list[ScalarToken], same_structure: bool) -> bool:
    """Whether the character is part of a value or a comment."""
    before = text[text.rfind("\n", 0, at) + 1 : at]
    if any(token.start_mark.index <= at < token.end_mark.index for token in scalars):
        # The indentation of a value that takes several lines lies within it.
        return same_structure or bool(before.strip())
    return bool(re.search(r"(?:^|\s)#", before))


def _tokens(text: str) -> list[Token] | None:
    try:
        return list(YAML(typ="safe", pure=True).scan(text))
    except YAMLError:
        return None
