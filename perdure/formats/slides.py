"""PowerPoint slides. The parser knows no pages, places or hidden slides, so each slide is first rewritten."""

import re

from lxml import etree

from perdure.formats import markdown, office
from perdure.formats.charts import chart_markdown
from perdure.formats.embedded import Embedded
from perdure.formats.packages import Element, Package, attribute, drawn_text, link_id, local_name
from perdure.formats.reading import Reading

_SHAPES = ("{*}sp", "{*}grpSp", "{*}graphicFrame", "{*}pic", "{*}cxnSp", "{*}AlternateContent")
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
# Left, top, right and bottom.
Box = tuple[int, int, int, int]


def _marker(tree: Element, text: str) -> Element:
    space = tree.tag.partition("}")[0] + "}"
    shape = etree.Element(f"{space}sp")
    paragraph = etree.SubElement(etree.SubElement(shape, f"{space}txBody"), f"{_DRAWING}p")
    etree.SubElement(etree.SubElement(paragraph, f"{_DRAWING}pPr"), f"{_DRAWING}buNone")
    etree.SubElement(etree.SubElement(paragraph, f"{_DRAWING}r"), f"{_DRAWING}t").text = text
    return shape


def _placeholder(shape: Element, name: str) -> str | None:
    return attribute(shape.find("./*/{*}nvPr/{*}ph"), name)


def _box(shape: Element, layout: Element) -> Box | None:
    """A placeholder with no place of its own has that of its layout's."""
    corner = shape.find(".//{*}xfrm/{*}off")
    size = shape.find(".//{*}xfrm/{*}ext")
    if corner is not None and size is not None:
        left, top = (int(corner.get(axis, 0)) for axis in "xy")
        return left, top, left + int(size.get("cx", 0)), top + int(size.get("cy", 0))
    index = _placeholder(shape, "idx")
    models = () if layout is None or index is None else layout.iter("{*}sp")
    return next((_box(model, None) for model in models if _placeholder(model, "idx") == index), None)


def _bands(boxes: dict[Element, Box], axis: int) -> list[dict[Element, Box]]:
    """The groups that a gap parts, from left to right (axis 0) or from the top down (1)."""
    bands: list[dict[Element, Box]] = []
    reach = 0.0
    for shape, box in sorted(boxes.items(), key=lambda item: item[1][axis]):
        # Boxes are drawn larger than their text, and often overlap a little.
        slack = (box[axis + 2] - box[axis]) / 10
        if not bands or box[axis] + slack >= reach:
            bands.append({})
        bands[-1][shape] = box
        reach = max(reach, box[axis + 2] - slack) if len(bands[-1]) > 1 else box[axis + 2] - slack
    return bands


def _reading_order(boxes: dict[Element, Box]) -> list[Element]:
    """Column by column, so that a heading stays with the box below it; row by row where those are labels and values."""
    columns = _bands(boxes, 0)
    rows = _bands(boxes, 1)
    is_list = len(columns) == 2 and len(rows) > 2 and all(len(row) == 2 for row in rows)
    if len(columns) > 1 and not is_list:
        return [shape for column in columns for shape in _reading_order(column)]
    # Rows that follow one another may still form columns together, below a box that spans them.
    groups: list[dict[Element, Box]] = []
    for row in rows:
        if groups and not is_list and 1 < len(_bands(row, 0)) == len(_bands(groups[-1] | row, 0)):
            groups[-1] |= row
        else:
            groups.append(row)
    if len(groups) > 1:
        return [shape for group in groups for shape in _reading_order(group)]
    return sorted(boxes, key=lambda shape: (boxes[shape][1], boxes[shape][0]))


def _arrange(tree: Element, layout: Element) -> None:
    """Puts shapes in the order in which they are read. They are stored in the order in which they were drawn."""
    boxes = {}
    for shape in list(tree.iterchildren(*_SHAPES)):
        if attribute(shape.find("./*/{*}cNvPr"), "hidden") in ("1", "true"):
            tree.remove(shape)
        elif local_name(shape) == "grpSp":
            _arrange(shape, layout)
        is_shown = shape.getparent() is tree and (drawn_text(shape) or local_name(shape) == "graphicFrame")
        if is_shown and (box := _box(shape, layout)):
            boxes[shape] = box
    pictures = list(tree.iterchildren("{*}pic"))
    tree.extend([*_reading_order(boxes), *pictures])


class _Deck:
    def __init__(self, data: bytes) -> None:
        self.package = Package(data)
        self.marks = office.Marks()
        self.unread: list[str] = []
        self._footers: set[str] = set()

    def rewrite(self, part: str, number: int) -> None:
        slide = self.package.xml(part)
        tree = slide.find("{*}cSld/{*}spTree")
        title = ""
        for shape in list(tree.iter("{*}sp")):
            kind = _placeholder(shape, "type")
            text = drawn_text(shape)
            if kind in ("title", "ctrTitle") and not title:
                title = text
                shape.getparent().remove(shape)
            elif kind == "ftr" and text not in self._footers:
                self._footers.add(text)
                tree.append(_marker(tree, self.marks.add(markdown.paragraph(text))))
        layouts = self.package.linked(part, "slideLayout")
        _arrange(tree, self.package.xml(layouts[0]) if layouts else None)
        self._read_charts(part, tree, number)
        for run in tree.iterfind(".//{*}r/{*}rPr[@baseline]"):
            if re.match("[1-9]", run.get("baseline")):
                for text in run.getparent().iter("{*}t"):
                    text.text = markdown.raised(text.text or "")
        if self.package.linked(part, "comments"):
            self.unread.append(f"Slide {number}: reviewers' comments are left out.")
        # A slide with no title still ends the section before it.
        tree[:0] = [_marker(tree, self.marks.add(held)) for held in (number, markdown.heading(1, title) or "#")]
        self.package.replace(part, slide)

    def _read_charts(self, part: str, tree: Element, number: int) -> None:
        links = self.package.links(part)
        for chart in list(tree.iter("{*}chart")):
            link = links.get(link_id(chart))
            text = chart_markdown(self.package.xml(link.part)) if link else ""
            if not text:
                self.unread.append(f"Slide {number}, a chart: its values cannot be read.")
            for frame in chart.iterancestors("{*}graphicFrame"):
                frame.getparent().replace(frame, _marker(tree, self.marks.add(text)))
                break


def read_slides(data: bytes, embedded: Embedded) -> Reading:
    if not data.startswith(b"PK"):
        office.parse(data, "pptx")  # It says whether the file is locked.
    deck = _Deck(data)
    package = deck.package
    main = package.main_part("ppt/presentation.xml")
    root = package.xml(main)
    links = package.links(main)
    for number, listed in enumerate(root.findall("{*}sldIdLst/{*}sldId"), 1):
        link = links.get(link_id(listed))
        if link and package.xml(link.part).get("show") not in ("0", "false"):
            deck.rewrite(link.part, number)
        else:
            deck.unread.append(f"Slide {number}: it is {'hidden' if link else 'missing'}.")
            listed.getparent().remove(listed)
    if root.find("{*}sldIdLst/{*}sldId") is None:
        return Reading([], unread=deck.unread)
    package.replace(main, root)
    reading = office.Writer(office.parse(package.saved(), "pptx"), embedded, deck.marks, "Slide").reading()
    parts = [(page, text) for page, text in reading.parts if text != "#"]
    return Reading(parts, unread=deck.unread + reading.unread)
