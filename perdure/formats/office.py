"""An office document as Markdown. The anydoc library resolves its styles, automatic numbers and number formats."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import anydoc

from perdure.formats import markdown
from perdure.formats.embedded import Embedded
from perdure.formats.grids import Grid, Merge, table_markdown
from perdure.formats.reading import Reading
from perdure.spec.errors import Fault

# A private character. With a number, it stands for something that the library would lose.
_MARK = "\U000f0000"
_MARKED = re.compile(f"{_MARK}(\\d+)")
_SYMBOLS = re.compile("[\ue000-\uf8ff]")


def parse(data: bytes, usual: "anydoc.Format") -> anydoc.Document:
    """The content tells the format, since a file named .doc is often something else. This call stays offline."""
    try:
        return anydoc.to_document(data, anydoc.format_from_bytes(data) or usual)
    except anydoc.EncryptedError:
        raise Fault("unreadable_document", "The file needs a password.") from None
    except anydoc.ResourceLimitError as error:
        raise Fault("too_large", f"The file is too large to read: {error}. Split it.") from None


def grid_of(table: anydoc.Table, text_of: Callable[[list[anydoc.Block]], str]) -> Grid:
    rows = []
    merges = []
    for top, slots in enumerate(table.grid):
        cells = [slot.cell for slot in slots]
        rows.append([text_of(cell.blocks) if cell else "" for cell in cells])
        merges += [
            Merge(top, left, top + cell.row_span, left + cell.col_span)
            for left, cell in enumerate(cells)
            if cell and cell.row_span * cell.col_span > 1
        ]
    return Grid.padded(rows, merges, table.header_rows)


@dataclass
class Marks:
    """Page numbers and ready Markdown, each stood for by a paragraph that is put into the file before it is parsed."""

    held: list[int | str] = field(default_factory=list)

    def add(self, page_or_text: int | str) -> str:
        self.held.append(page_or_text)
        return f"{_MARK}{len(self.held) - 1}"


class Writer:
    def __init__(self, document: anydoc.Document, embedded: Embedded, marks: Marks, unit: str = "Page") -> None:
        self._document = document
        self._embedded = embedded
        self._marks = marks
        self._unit = unit
        self._assets = document.assets
        self._notes = {note.id: note for note in document.notes}
        self._cited: dict[str, int] = {}
        # Notes and pictures, which follow the block that they belong to.
        self._after: list[str] = []
        self._page: int | None = None
        self._pages: dict[int | None, list[str]] = {}
        self._unread: list[str] = []

    def reading(self) -> Reading:
        for block in self._document.blocks:
            texts = [*self._block(block), *self._after]
            self._after = []
            self._pages.setdefault(self._page, []).extend(texts)
        return Reading([(page, markdown.joined(texts)) for page, texts in self._pages.items()], unread=self._unread)

    def _blocks(self, blocks: Sequence[anydoc.Block] | None) -> list[str]:
        return [text for block in blocks or () for text in self._block(block) if text]

    def _block(self, block: anydoc.Block) -> Iterator[str]:
        if block.kind == "heading":
            yield markdown.heading(block.level or 1, self._text(block.content))
        elif block.kind == "paragraph":
            yield self._paragraph(self._text(block.content))
        elif found := block.list:
            yield self._list(found)
        elif table := block.table:
            yield from self._table(table)
        elif block.kind == "code_block":
            yield f"```\n{block.text}\n```"
        else:
            yield from (block.text or "", *self._blocks(block.blocks))

    def _paragraph(self, text: str) -> str:
        mark = _MARKED.fullmatch(text)
        if mark is None or int(mark[1]) >= len(self._marks.held):
            return markdown.paragraph(text)
        held = self._marks.held[int(mark[1])]
        if isinstance(held, str):
            return held
        self._page = held
        return ""

    def _list(self, found: anydoc.List) -> str:
        items = []
        for number, item in enumerate(found.items, found.start):
            label = _SYMBOLS.sub("", item.marker_label or "").strip()
            if not label:
                label = "-" if found.marker == "bullet" else f"{markdown.numeral(number, found.marker)}."
            # A cell with nothing but an automatic number is what numbers its row.
            is_lone_number = len(found.items) == 1 and found.marker != "bullet" and not item.blocks
            items.append(label if is_lone_number else markdown.list_item(label, self._blocks(item.blocks)))
        return markdown.items(items)

    def _table(self, table: anydoc.Table) -> Iterator[str]:
        cells = [slot.cell.blocks for row in table.grid for slot in row if slot.cell]
        is_frame = any(block.kind == "table" for blocks in cells for block in blocks) and len(cells) <= 6
        if table.kind == "layout" or is_frame or all(len(row) == 1 for row in table.grid):
            for blocks in cells:
                yield from self._blocks(blocks)
        else:
            grid = grid_of(table, lambda blocks: markdown.cell(self._blocks(blocks)))
            yield table_markdown(grid)

    def _text(self, inlines: Sequence[anydoc.Inline] | None) -> str:
        return re.sub("~~~~", "", "".join(map(self._inline, inlines or ()))).strip()

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text" if inline.style and inline.style.strike and (inline.text or "").strip():
                return f"~~{inline.text}~~"
            case "link":
                return "".join(map(self._inline, inline.content or ()))
            case "line_break":
                return "\n"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case "note_ref":
                return self._note(inline.note_id or "")
            case "image":
                self._picture(inline.source)
                return ""
        return inline.text or ""

    def _note(self, id: str) -> str:
        if id not in self._notes:
            return ""
        is_new = id not in self._cited
        mark = markdown.raised(str(self._cited.setdefault(id, len(self._cited) + 1)))
        if is_new:
            self._after.append(f"{mark} {markdown.cell(self._blocks(self._notes[id].blocks))}")
        return mark

    def _picture(self, source: anydoc.ImageSource | None) -> None:
        where = f"{self._unit} {self._page}, a" if self._page else "A"
        if source is None or source.asset_id is None:
            self._unread.append(f"{where} picture: the file only links to it.")
            return
        asset = self._assets[source.asset_id]
        if asset.media_type.startswith("image/"):
            self._after.append(self._embedded.picture(asset.data, f"{where} picture", self._unread))
        elif kind := anydoc.format_from_bytes(asset.data):
            self._after += self._embedded.file(f"file.{kind}", asset.data, f"{where}n embedded file", self._unread)
        else:
            self._unread.append(f"{where}n embedded object: its format cannot be read.")
