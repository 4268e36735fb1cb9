"""What the parser ignores in the styles of an .xlsx file: struck cells, and dates that are shown only in part."""

import datetime
import re
from dataclasses import dataclass

from lxml import etree

from perdure.formats.packages import Element, Package, attribute

# A private character. After a number, it is how a cell of that style begins in a marked copy of the file.
_MARK = "\U000f0001"
BUILT_IN_DATES = {"16": "d-mmm", "17": "mmm-yy"}
_FIRST_FREE_ID = 164
_TOKEN = re.compile(r'(?i)"[^"]*"|\[[^]]*\]|[\\_*].|y+|m+|d+|.')
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DIRECTIVES = {"y": "%y", "yy": "%y", "mm": "%m", "mmm": "%b", "dd": "%d", "ddd": "%a"}
_LONG_DIRECTIVES = {"y": "%Y", "m": "%B", "d": "%A"}


@dataclass(frozen=True)
class CellStyle:
    is_struck: bool
    # The tokens of a date format that lacks the day, the month or the year.
    date_tokens: list[str]

    def shown(self, text: str) -> str:
        if self.date_tokens and _ISO_DATE.match(text) and not text.startswith("1900-02-29"):
            date = datetime.date.fromisoformat(text[:10])
            text = "".join(_date_part(token, date) for token in self.date_tokens).strip()
        return f"~~{text.replace('~~', '')}~~" if self.is_struck and text else text


def restyled(text: str, marked: str, styles: dict[str, CellStyle]) -> str:
    """A cell's text as it is shown, given its text in the marked copy."""
    id, mark, _ = marked.partition(_MARK)
    return styles[id + mark].shown(text) if id + mark in styles else text


def _date_part(token: str, date: datetime.date) -> str:
    code = token.lower()
    if code in ("d", "m"):
        return str(date.day if code == "d" else date.month)
    if code[0] in _LONG_DIRECTIVES:
        return date.strftime(_DIRECTIVES.get(code, _LONG_DIRECTIVES[code[0]]))
    return "" if code[0] in "[_*" else token.removeprefix("\\").strip('"')


def partial_date(code: str) -> list[str]:
    tokens = _TOKEN.findall(code.partition(";")[0])
    # Three or more d's name the weekday.
    parts = {token[0].lower() for token in tokens if not token.lower().startswith("ddd")}
    is_date = any(token[0] in "yYmMdD" for token in tokens) and not parts & set("hse0#?@")
    return tokens if is_date and not parts >= set("ymd") else []


def _is_struck(font: Element) -> bool:
    strike = font.find("{*}strike")
    return strike is not None and attribute(strike, "val") not in ("0", "false")


def mark_struck_words(package: Package, main: str) -> None:
    """Rewrites the texts of which only a part is struck."""
    for part in package.linked(main, "sharedStrings"):
        if b"strike" in package.read(part):
            root = package.xml(part)
            for font in filter(_is_struck, root.iter("{*}rPr")):
                for text in font.getparent().iter("{*}t"):
                    text.text = re.sub(r"(?s)\S(?:.*\S)?", r"~~\g<0>~~", text.text or "")
            package.replace(part, root)


def mark_styles(package: Package, main: str) -> dict[str, CellStyle]:
    """Makes each cell of such a style show a mark. Gives the styles by their marks."""
    styles: dict[str, CellStyle] = {}
    for part in package.linked(main, "styles"):
        root = package.xml(part)
        space = root.tag.removesuffix("styleSheet")
        if (formats := root.find("{*}numFmts")) is None:
            root.insert(0, formats := etree.Element(f"{space}numFmts"))
        codes = BUILT_IN_DATES | {each.get("numFmtId"): each.get("formatCode", "") for each in formats}
        struck = {str(at) for at, font in enumerate(root.iterfind("{*}fonts/{*}font")) if _is_struck(font)}
        free_id = max(_FIRST_FREE_ID, *map(int, codes)) + 1
        for cell_format in root.iterfind("{*}cellXfs/{*}xf"):
            tokens = partial_date(codes.get(cell_format.get("numFmtId"), ""))
            style = CellStyle(cell_format.get("fontId") in struck, tokens)
            if style.is_struck or tokens:
                id = str(free_id + len(styles))
                styles[id + _MARK] = style
                code = ";".join([f'"{id}{_MARK}"'] * 4) + "@"
                etree.SubElement(formats, f"{space}numFmt", numFmtId=id, formatCode=code)
                cell_format.set("numFmtId", id)
        if styles:
            package.replace(part, root)
    return styles
