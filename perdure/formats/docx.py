"""Word documents. What the parser would lose or misread is first rewritten in the file."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache

from lxml import etree

from perdure.formats import markdown, office
from perdure.formats.charts import chart_markdown
from perdure.formats.embedded import Embedded
from perdure.formats.packages import Element, Package, attribute, link_id, local_name
from perdure.formats.reading import Reading

_PAGE_NUMBER = re.compile(r"\W*(page|p\.|seite|第)?\s*\d*\s*((of|von|/)\s*\d*)?\s*页?\W*", re.IGNORECASE)
_COMMENTS = "Reviewers' comments are left out."


def _is_on(element: Element) -> bool:
    return element is not None and attribute(element, "val") not in ("0", "false", "off")


def _as_shown(root: Element) -> None:
    """Drops hidden text, and keeps a raised digit from joining the number before it."""
    for hidden in list(root.iterfind(".//{*}r/{*}rPr/{*}vanish")):
        if _is_on(hidden):
            for text in hidden.getparent().getparent().iter("{*}t"):
                text.text = ""
    for position in root.iterfind(".//{*}r/{*}rPr/{*}vertAlign"):
        if attribute(position, "val") == "superscript":
            for text in position.getparent().getparent().iter("{*}t"):
                text.text = markdown.raised(text.text or "")


def _state_levels(root: Element, styles: Element) -> None:
    """Copies a style's list level to its paragraphs. Word heeds it there, and the parser does not."""
    by_id = {attribute(style, "styleId"): style for style in styles.iter("{*}style")}

    @cache
    def inherited(id: str | None, name: str, depth: int = 0) -> Element:
        if id not in by_id or depth > 20:
            return None
        own = by_id[id].find(f"{{*}}pPr/{{*}}numPr/{{*}}{name}")
        return inherited(attribute(by_id[id].find("{*}basedOn"), "val"), name, depth + 1) if own is None else own

    for style in root.iterfind(".//{*}p/{*}pPr/{*}pStyle"):
        settings = [inherited(attribute(style, "val"), name) for name in ("ilvl", "numId")]
        if settings[1] is not None and style.getparent().find("{*}numPr") is None:
            stated = [copy(found) for found in settings if found is not None]
            etree.SubElement(style.getparent(), style.tag.replace("pStyle", "numPr")).extend(stated)


def _follow_restarts(root: Element, numbering: Element) -> None:
    """Word marks only the first item of a list that starts again. The parser would count the rest with the old one."""
    lists = {attribute(each, "numId"): each for each in numbering.iterfind("{*}num")}
    restarted: dict[str | None, str] = {}
    for reference in root.iterfind(".//{*}pPr/{*}numPr/{*}numId"):
        id = attribute(reference, "val")
        if id is None or id not in lists:
            continue
        definition = attribute(lists[id].find("{*}abstractNumId"), "val")
        overrides = lists[id].findall("{*}lvlOverride")
        starts = [attribute(each, "ilvl") for each in overrides if each.find("{*}startOverride") is not None]
        is_top = attribute(reference.getparent().find("{*}ilvl"), "val") in (None, "0")
        if is_top and "0" in starts and lists[id].find("{*}lvlOverride/{*}lvl") is None:
            restarted[definition] = id
        elif not overrides and definition in restarted:
            reference.set(reference.tag.replace("numId", "val"), restarted[definition])


def _top_blocks(parent: Element) -> Iterator[Element]:
    for child in list(parent):
        if local_name(child) in ("sdt", "sdtContent"):
            yield from _top_blocks(child)
        elif local_name(child) in ("p", "tbl"):
            yield child


def _page_starts(body: Element) -> Iterator[tuple[Element, int]]:
    """Each block with the page that its text begins on, by the breaks that were typed or that Word last drew."""
    sections = iter(list(body.iter("{*}sectPr"))[1:])
    page = 1
    is_top = True
    last_row = None
    for block in _top_blocks(body):
        begins = None
        for element in block.iter("{*}t", "{*}drawing", "{*}br", "{*}lastRenderedPageBreak", "{*}pageBreakBefore"):
            name = local_name(element)
            if name in ("t", "drawing"):
                begins = begins or page
                is_top = False
            elif name == "br":
                if attribute(element, "type") == "page":
                    page += 1
                    is_top = True
            elif not is_top and _is_on(element):
                # Each cell of a row notes the same break.
                row = next(element.iterancestors("{*}tr"), None)
                if row is None or row is not last_row:
                    page += 1
                    is_top = True
                last_row = row
        yield block, begins or page
        following = None if block.find("{*}pPr/{*}sectPr") is None else next(sections, None)
        if following is not None and attribute(following.find("{*}type"), "val") not in ("continuous", "nextColumn"):
            page += not is_top
            is_top = True


def _marker(beside: Element, text: str) -> Element:
    space = beside.tag.partition("}")[0] + "}"
    paragraph = etree.Element(f"{space}p")
    etree.SubElement(etree.SubElement(paragraph, f"{space}r"), f"{space}t").text = text
    return paragraph


def _margin_lines(margin: Element) -> Iterator[str]:
    """A line for each paragraph, or each row of a table."""
    _as_shown(margin)
    for block in _top_blocks(margin):
        for line in list(block.iter("{*}tr")) or [block]:
            pieces = line.iter("{*}t", "{*}p", "{*}tab", "{*}ptab", "{*}br", "{*}noBreakHyphen")
            yield "".join({"t": piece.text or "", "noBreakHyphen": "-"}.get(local_name(piece), " ") for piece in pieces)


def _margins(package: Package, main: str, root: Element) -> Iterator[str]:
    links = package.links(main)
    for reference in root.iter("{*}headerReference", "{*}footerReference"):
        if link := links.get(link_id(reference)):
            margin = package.xml(link.part)
            etree.strip_elements(margin, "{*}Fallback")
            yield from _margin_lines(margin)


def margins_text(lines: Iterable[str]) -> str:
    """Headers and footers are given once, without those that only number the pages."""
    distinct = dict.fromkeys(" ".join(line.split()) for line in lines)
    return markdown.paragraph("\n".join(line for line in distinct if not _PAGE_NUMBER.fullmatch(line)))


def read_docx(data: bytes, embedded: Embedded) -> Reading:
    package = Package(data)
    main = package.main_part("word/document.xml")
    root = package.xml(main)
    links = package.links(main)
    _as_shown(root)
    for styles in package.linked(main, "styles"):
        _state_levels(root, package.xml(styles))
    for numbering in package.linked(main, "numbering"):
        _follow_restarts(root, package.xml(numbering))
    marks = office.Marks()
    unread = [_COMMENTS] if root.find(".//{*}commentReference") is not None else []
    last = 0
    for block, page in list(_page_starts(root.find("{*}body"))):
        if page != last:
            block.addprevious(_marker(block, marks.add(page)))
            last = page
        for chart in reversed(list(block.iter("{*}chart"))):
            link = links.get(link_id(chart))
            if text := chart_markdown(package.xml(link.part)) if link else "":
                block.addnext(_marker(block, marks.add(text)))
            else:
                unread.append(f"Page {page}, a chart: its values cannot be read.")
            chart.getparent().remove(chart)
    for chunk in list(root.iter("{*}altChunk")):
        if link := links.get(link_id(chunk)):
            texts = embedded.file(link.part, package.read(link.part), "An inserted file", unread)
            chunk.getparent().replace(chunk, _marker(chunk, marks.add("\n\n".join(texts))))
    package.replace(main, root)
    reading = office.Writer(office.parse(package.saved(), "docx"), embedded, marks).reading()
    return Reading([(1, margins_text(_margins(package, main, root))), *reading.parts], unread=unread + reading.unread)
