"""The web page that Outlook wraps in a message's RTF body, by the rules of [MS-OXRTFEX]."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_FONT = re.compile(rb"\{\\f(\d+)[^{};]*?\\fcharset(\d+)")
_CODE_PAGE = re.compile(rb"\\ansicpg(\d+)")
_CHARSETS = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255, 178: 1256}
_CHARSETS |= {186: 1257, 204: 1251, 222: 874, 238: 1250}
_UNREAD_GROUPS = (b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict")
_SIGNS = {b"par": "\n", b"line": "\n", b"tab": "\t", b"lquote": "‘", b"rquote": "’", b"ldblquote": "“"}
_SIGNS |= {b"rdblquote": "”", b"bullet": "•", b"endash": "–", b"emdash": "—", b"~": "\xa0", b"_": "-"}


@dataclass
class _Group:
    codec: str
    is_skipped: bool = False
    is_only_rtf: bool = False
    # How many bytes follow a Unicode character, for readers that lack it.
    fallback: int = 1


def wraps_html(rtf: bytes) -> bool:
    return b"\\fromhtml1" in rtf[:1000]


def unwrapped_html(rtf: bytes) -> str:
    """Raises `LookupError` if its code page is unknown."""
    runs = groupby(_pieces(rtf), key=lambda piece: piece[0])
    return "".join(b"".join(data for _, data in run).decode(codec, "replace") for codec, run in runs)


def _pieces(rtf: bytes) -> Iterator[tuple[str, bytes]]:
    """Each with its encoding. One letter may be spread over several."""
    usual = f"cp{int(found[1]) if (found := _CODE_PAGE.search(rtf)) else 1252}"
    fonts = {font: f"cp{_CHARSETS[int(id)]}" for font, id in _FONT.findall(rtf) if int(id) in _CHARSETS}
    groups = [_Group(usual)]
    passed_over = 0
    for token in _TOKEN.finditer(rtf):
        word, number, byte, sign, brace, text = token.groups()
        group = groups[-1]
        is_read = not (group.is_skipped or group.is_only_rtf)
        if brace:
            groups = [*groups, replace(group)] if brace == b"{" else groups[:-1] or groups
            passed_over = 0
        elif word in _UNREAD_GROUPS or sign == b"*":
            group.is_skipped = True
        elif word == b"htmltag":
            groups[-1] = _Group(usual, fallback=group.fallback)
        elif word == b"htmlrtf":
            group.is_only_rtf = number != b"0"
        elif word == b"f":
            group.codec = fonts.get(number, usual)
        elif word == b"uc":
            group.fallback = int(number or 1)
        elif is_read and word == b"u" and number:
            yield "utf-16-le", (int(number) % 0x10000).to_bytes(2, "little")
            passed_over = group.fallback
        elif is_read and (word or sign) in _SIGNS:
            yield "utf-8", _SIGNS[word or sign].encode()
        elif is_read and (byte or text or sign in (b"\\", b"{", b"}")):
            data = bytes([int(byte, 16)]) if byte else text or sign
            yield group.codec, data[passed_over:]
            passed_over = max(passed_over - len(data), 0)
