"""HTML as Markdown: what a reader sees of the page, without its menus and the addresses of its links."""

import base64
import binascii
import re
from collections.abc import Iterator
from contextlib import suppress

import lxml.html
from lxml import etree

from perdure.formats import markdown
from perdure.formats.embedded import Embedded
from perdure.formats.grids import Grid, Merge, table_markdown
from perdure.formats.packages import Element
from perdure.formats.reading import Reading
from perdure.spec.errors import Fault

MAX_CELLS = 5_000_000
# Less hidden text than this is a label or a tooltip, and not worth a note.
LEAST_HIDDEN_CHARACTERS = 200
_UNSEEN = {"template", "svg", "title", "nav", "datalist", "annotation", "annotation-xml", "rp"}
_MENUS = {"navigation", "search", "menu", "menubar"}
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SKIP_LINK = re.compile(r"(skip|jump) to\b", re.IGNORECASE)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "ol", "p", "pre"),
    *("section", "summary", "table", "tbody", "td", "tfoot", "th", "thead", "tr", "ul", *_HEADINGS),
}
_NUMERALS = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}


class _Block(str):
    """Finished Markdown, as against a piece of running text."""


def _number(element: Element, name: str, usual: int) -> int:
    found = re.match(r"\s*(\d{1,9})", element.get(name, ""))
    return int(found[1]) if found else usual


def _is_language_list(element: Element) -> bool:
    """Items that are each nothing but a link in another language."""
    if element.tag not in ("ul", "ol", "div", "p", "span") or len(element) < 2:
        return False
    links = [child if child.tag == "a" else child.find("a") for child in element]
    named = [link for link in links if link is not None and (link.get("hreflang") or link.get("lang"))]
    if len({link.get("hreflang") or link.get("lang") for link in named}) < max(2, len(element) * 0.7):
        return False
    return sum(len(link.text_content().strip()) for link in named) * 2 > _letters(element)


def _is_furniture(element: Element) -> bool:
    if element.tag == "a" and element.get("href", "").startswith("#"):
        text = element.text_content().strip()
        return text in ("¶", "#", "§") or bool(_SKIP_LINK.match(text))
    return element.tag in _UNSEEN or element.get("role") in _MENUS or _is_language_list(element)


def _paragraphs(pieces: Iterator[str]) -> list[str]:
    blocks = []
    running: list[str] = []
    for piece in (*pieces, _Block()):
        if isinstance(piece, _Block):
            lines = (" ".join(line.split()) for line in "".join(running).split("\n"))
            blocks += [markdown.paragraph("\n".join(lines)), str(piece)]
            running = []
        else:
            running.append(piece)
    return list(filter(None, blocks))


def _letters(element: Element) -> int:
    return len("".join(element.text_content().split()))


def _loose(element: Element) -> str:
    """Text that stands between its children, where only they belong. A browser still shows it."""
    return markdown.paragraph(" ".join(" ".join(element.xpath("text()")).split()))


def _running(text: str | None) -> str:
    return (text or "").replace("\n", " ")


class _Page:
    def __init__(self, root: Element, embedded: Embedded) -> None:
        self.unread: list[str] = []
        self._embedded = embedded
        self._cells = 0
        self._letters = max(_letters(root), 2 * LEAST_HIDDEN_CHARACTERS)
        # A tab or an answer that a click unfolds is part of the page.
        self._unfolded = {id for ids in root.xpath("//@aria-controls") for id in ids.split()}

    def blocks(self, element: Element) -> list[str]:
        return _paragraphs(self._content(element))

    def _content(self, element: Element) -> Iterator[str]:
        yield _running(element.text)
        for child in element:
            if self._is_seen(child):
                yield from self._element(child)
            yield _running(child.tail)

    def _is_seen(self, element: Element) -> bool:
        if _is_furniture(element):
            return False
        if element.get("hidden") in (None, "until-found") and not _HIDDEN.search(element.get("style", "")):
            return True
        if element.get("id") in self._unfolded or element.get("role") in ("tabpanel", "region"):
            return True
        letters = _letters(element)
        if letters * 2 > self._letters:  # A script shows the page once it has loaded.
            return True
        if letters >= LEAST_HIDDEN_CHARACTERS:
            self.unread.append("Text that the page hides is left out.")
        return False

    def _element(self, element: Element) -> Iterator[str]:
        tag = element.tag
        if tag in _HEADINGS:
            yield _Block(markdown.heading(int(tag[1]), markdown.cell(self.blocks(element))))
        elif tag in ("ul", "ol"):
            yield _Block(self._list(element))
        elif tag == "dl":
            yield from map(_Block, self._definitions(element))
        elif tag == "table" and not _is_layout(element):
            yield from map(_Block, [*self._strays(element), self._table(element)])
        elif tag == "tr":
            cells = self.blocks(element)
            is_line = all(len(cell) < 100 and "\n" not in cell and not cell.startswith("#") for cell in cells)
            yield from map(_Block, [" ".join(cells)] if is_line else cells)
        elif tag == "pre":
            for line_break in element.iter("br"):
                line_break.text = "\n"
            yield _Block(f"```\n{element.text_content().strip(chr(10))}\n```")
        elif tag in _BLOCKS:
            yield from map(_Block, self.blocks(element) or [""])
        else:
            yield from self._inline(element)

    def _inline(self, element: Element) -> Iterator[str]:
        match element.tag:
            case "br":
                yield "\n"
            case "sup":
                yield markdown.raised(_running(element.text_content()))
            case "s" | "del" | "strike" if element.text_content().strip():
                yield f"~~{_running(element.text_content()).strip()}~~"
            case "img":
                yield from self._picture(element)
            case "button" | "label":
                yield from (" ", *self._content(element), " ")
            case "select":
                yield "".join(f" {option.text_content()} " for option in element.iterfind(".//option[@selected]"))
            case "input" if element.get("type") in ("checkbox", "radio"):
                yield "☐ " if element.get("checked") is None else "☒ "
            case "input" if element.get("type") not in ("hidden", "password", "submit", "button", "reset"):
                yield f" {element.get('value', '')} "
            case "iframe" | "frame" | "embed" | "object":
                self.unread.append("A frame: its content is in another file.")
            case _:
                yield from self._content(element)

    def _picture(self, image: Element) -> Iterator[str]:
        """One that is only linked is never fetched. In a table, its description is often the value: a tick, a flag."""
        kind, _, content = image.get("src", "").partition(";base64,")
        if kind.startswith("data:image/") and "svg" not in kind:
            with suppress(binascii.Error):
                if text := self._embedded.picture(base64.b64decode(content), "A picture", self.unread):
                    yield _Block(text)
        cell = next(image.iterancestors("td", "th"), None)
        if cell is not None and not cell.text_content().strip():
            yield f" {image.get('alt', '')} "

    def _list(self, element: Element) -> str:
        items = []
        number = _number(element, "start", 1)
        style = _NUMERALS.get(element.get("type", ""), "decimal")
        for child in filter(self._is_seen, element):
            if child.tag != "li":
                items += _paragraphs(self._element(child))
                continue
            number = _number(child, "value", number)
            label = f"{markdown.numeral(number, style)}." if element.tag == "ol" else "-"
            items.append(markdown.list_item(label, self.blocks(child)))
            number += 1
        return markdown.items([_loose(element), *items])

    def _definitions(self, element: Element) -> list[str]:
        """Each term in one paragraph with what is said of it."""
        entries = [_loose(element)]
        previous = ""
        for child in filter(self._is_seen, element):
            blocks = self._definitions(child) if child.tag == "div" and child.find("dt") is not None else None
            blocks = self.blocks(child) if blocks is None else blocks
            if child.tag == "dd" and previous in ("dt", "dd") and entries and blocks and markdown.is_prose(blocks[0]):
                entries[-1] += f"\n{blocks.pop(0)}"
            entries += blocks
            previous = child.tag
        return list(filter(None, entries))

    def _strays(self, element: Element) -> Iterator[str]:
        """What a table holds outside its cells, which a browser shows above it."""
        yield _loose(element)
        for child in filter(self._is_seen, element):
            if (element.tag, child.tag) in (("tr", "td"), ("tr", "th"), ("table", "caption")):
                continue
            holds_rows = child.tag != "table" and next(child.iter("tr"), None) is not None
            yield from self._strays(child) if holds_rows else _paragraphs(self._element(child))

    def _table(self, table: Element) -> str:
        rows: list[list[str]] = []
        merges: list[Merge] = []
        # For each column, the first row that no cell above reaches into.
        free: dict[int, int] = {}
        listed = list(filter(self._is_seen, _rows(table)))
        for top, row in enumerate(listed):
            texts: list[str] = []
            for cell in filter(self._is_seen, row.iterchildren("td", "th")):
                while free.get(len(texts), 0) > top:
                    texts.append("")
                left = len(texts)
                width = min(_number(cell, "colspan", 1) or 1, 1000)
                bottom = top + (_number(cell, "rowspan", 1) or len(listed))
                texts += [markdown.cell(self.blocks(cell)), *[""] * (width - 1)]
                if width > 1 or bottom > top + 1:
                    merges.append(Merge(top, left, bottom, left + width))
                    free |= dict.fromkeys(range(left, left + width), bottom)
            rows.append(texts)
            if self._cells + len(texts) * len(listed) > MAX_CELLS:
                raise Fault("too_large", f"The page's tables span over {MAX_CELLS:,} cells. Split it.")
        self._cells += len(rows) * max(map(len, rows), default=0)
        marked = next((at for at, row in enumerate(listed) if not _is_header(row)), 0)
        titles = [markdown.cell(self.blocks(caption)) for caption in table.iterchildren("caption")]
        return table_markdown(Grid.padded(rows, merges, marked), titles)


def _rows(table: Element) -> list[Element]:
    """Its own, in the order in which they are shown."""
    own = [row for row in table.iter("tr") if next(row.iterancestors("table")) is table]
    return sorted(own, key=lambda row: {"thead": 0, "tfoot": 2}.get(row.getparent().tag, 1))


def _is_header(row: Element) -> bool:
    is_all_names = len(row.findall("th")) > 1 and not any(cell.text_content().strip() for cell in row.findall("td"))
    return is_all_names or row.getparent().tag == "thead"


def _is_layout(table: Element) -> bool:
    """Whether it only places things on the page, as in most email."""
    rows = _rows(table)
    if table.get("role") in ("presentation", "none") or len(rows) < 2:
        return True
    if any(row.find("th") is not None for row in rows):
        return False
    filled = [sum(bool(cell.text_content().strip()) for cell in row) for row in rows[:200]]
    if max(filled) < 2 or next(table.iterdescendants("h1", "h2"), None) is not None:
        return True
    nested = table.iterdescendants("table")
    # In email, even a button in a list of items is a table, of one cell.
    inner = [len(found.findall(".//td")) for found in nested]
    return bool(inner) and (max(inner) > 1 or sum(count > 1 for count in filled) < 2)


def read_html(text: str, embedded: Embedded) -> Reading:
    # The text is decoded already, whatever the page declares.
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # HTML has no empty form of these tags, so an XHTML page's text would vanish into them.
    text = re.sub(r"<(script|title|style|iframe|textarea)\b[^<>]*/>", "", text, flags=re.IGNORECASE)
    try:
        root = lxml.html.document_fromstring(re.sub(r"(?i)</(body|html)\s*>", "", text).encode(), parser)
    except etree.ParserError:
        return Reading([])
    etree.strip_elements(root, "script", "style", with_tail=False)
    # Old pages open these by the hundred, and never close them.
    etree.strip_tags(root, "font", "b", "i", "u")
    page = _Page(root, embedded)
    title = "" if root.find(".//h1") is not None else markdown.heading(1, root.findtext("head/title", ""))
    return Reading([(None, markdown.joined([title, *page.blocks(root)]))], unread=page.unread)
