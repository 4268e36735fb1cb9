"""Cutting a document into passages that follow its pages, headings and tables, and fit the embedding model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perdure.formats.markdown import CAPTION, table_row
from perdure.formats.reading import Part
from perdure.rag.models.engines import tokenizer_of
from perdure.spec.values import preview

MAX_TOKENS = 256
# No model reads further, and tokenizing the rest of a huge text would only waste time.
MAX_CHARACTERS = 4000
_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*))?")
_FENCE = re.compile(r" {0,3}(```|~~~)")
_RULE = re.compile(r"[\s|:]*+-[\s|:-]*")
_TITLE = re.compile(r"(?![-•|]).{2,100}[^\s\d.!?;,。”\"]")
_SENTENCE_ENDS = (".", "!", "?", "。")

# Its page, its heading and its content.
Passage = tuple[int | None, str, str]
Rows = list[list[str]]


@dataclass(frozen=True)
class _Captioned:
    """A table whose first row is known to be its header, or to be empty where it has none."""

    caption: str
    rows: Rows


@dataclass(frozen=True)
class Ruler:
    """How much a model reads. With no tokenizer's folder, tokens are estimated."""

    folder: Path | None
    capacity: int

    def __call__(self, text: str) -> int:
        """Exact up to what the model reads; past that it only says "more"."""
        if self.folder is None:
            return -(-len(text.encode()) // 3)
        counted = len(tokenizer_of(self.folder).encode(text[:MAX_CHARACTERS]))
        return counted + len(text) // MAX_CHARACTERS * (self.capacity + 1)


def with_context(title: str, heading: str, content: str) -> str:
    """A passage as it is embedded, indexed and reranked: under its title and headings."""
    trail = heading if heading.startswith(title) else " > ".join(filter(None, (preview(title, 300), heading)))
    return f"{trail}\n{content}" if trail else content


def _cells(line: str) -> list[str]:
    inner = re.sub(r"(?<!\\)\|$", "", line.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def _blocks(text: str) -> Iterator[str | Rows | _Captioned | tuple[int, str]]:
    """Stretches of prose, tables, and headings with their levels."""
    lines = text.split("\n")
    at = 0
    fence = ""
    prose: list[str] = []
    while at < len(lines):
        line = lines[at]
        following = lines[at + 1].strip() if at + 1 < len(lines) else ""
        at += 1
        block: Rows | _Captioned | tuple[int, str] | None = None
        if mark := _FENCE.match(line):
            fence = "" if fence == mark[1] else fence or mark[1]
        elif fence:
            pass
        elif heading := _HEADING.fullmatch(line):
            block = len(heading[1]), re.sub(r"\s#+$", "", (heading[2] or "").strip()).strip(" *")
        elif "|" in line and "|" in following and _RULE.fullmatch(following):
            block = [_cells(line)]
            at = at + 1
            while at < len(lines) and "|" in lines[at]:
                block.append(_cells(lines[at]))
                at += 1
            if prose and prose[-1].startswith(CAPTION):
                block = _Captioned(prose.pop().removeprefix(CAPTION).strip(), block)
        elif line.strip() and re.fullmatch("={3,}|-{3,}", following) and not (prose and prose[-1].strip()):
            block = (1 if following[0] == "=" else 2, line.strip())
            at = at + 1
        if block is None:
            prose.append(line.rstrip())
        else:
            yield from ("\n".join(prose), block)
            prose = []
    yield "\n".join(prose)


def _tables(rows: Rows) -> Iterator[tuple[str, Rows]]:
    """A sheet may hold several tables, and titles above them. Gives each table's title and rows, header first."""
    sizes = [sum(map(bool, row)) for row in rows]
    wide = max(2, (max(sizes) + 1) // 2) if max(sizes) > 1 else 1
    captions: list[str] = []
    body: Rows = []
    for at, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        # After a gap, a row that repeats the header, or one too short to be data, begins another table.
        if size and body and not sizes[at - 1] and (row == body[0] or (size < wide and size <= 2 < max(sizes))):
            yield " ".join(captions), body
            captions = []
            body = []
        if size >= wide or (size and body):
            body.append(row)
        elif size:
            captions += filter(None, row)
    yield " ".join(captions), body


def _prose(text: str, ruler: Ruler, room: int) -> list[str]:
    from semantic_text_splitter import MarkdownSplitter

    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    if not text or ruler(text) <= room:
        return [text] if text else []
    pieces = MarkdownSplitter.from_callback(ruler, room).chunks(text)
    # A scrap left at the end would match on too little, so the last two pieces share their text evenly.
    if len(pieces) > 1 and (last := ruler(pieces[-1])) < (before := ruler(pieces[-2])) * 0.6:
        rest = text[text.rindex(pieces[-2], 0, len(text) - len(pieces[-1])) :]
        for share in (0.56, 0.66):
            even = MarkdownSplitter.from_callback(ruler, min(room, int((last + before) * share))).chunks(rest)
            if len(even) == 2:
                return [*pieces[:-2], *even]
    return pieces


def _titles_moved_on(pieces: list[str], ruler: Ruler, room: int) -> list[str]:
    """A title with no heading's style, or a line that introduces a list, goes with the text under it."""
    kept = pieces[:1]
    for piece in pieces[1:]:
        before = kept[-1].split("\n\n")
        titles: list[str] = []
        # After a label, a short line is its value.
        while before and _TITLE.fullmatch(before[-1]) and not (titles and before[-1].endswith((":", "："))):
            titles.insert(0, before.pop())
        title = "\n\n".join(titles)
        if title and (not before or before[-1].endswith(_SENTENCE_ENDS)) and ruler(title) < room // 4:
            first, *rest = _prose(piece, ruler, room - ruler(title))
            kept[-1:] = filter(None, ["\n\n".join(before), f"{title}\n\n{first}", *rest])
        else:
            kept.append(piece)
    return kept


def _wide_row(caption: str, header: list[str], row: list[str], ruler: Ruler, room: int) -> Iterator[str]:
    """Too wide for one passage, so each value goes with its column's name, and each piece with the row's label."""
    fields = [f"{name}: {cell}" if name else cell for name, cell in zip(header, row, strict=True) if cell]
    cells = list(filter(None, row))
    # The label runs up to the first cell with words in it, since a code or a year may come before the name.
    size = next((at + 1 for at, cell in enumerate(cells[:3]) if re.search(r"[^\W\d]{4}", cell)), 1)
    while size and (size == len(fields) or ruler("\n".join([caption, *fields[:size]])) >= room // 2):
        size -= 1
    lead = "\n".join([caption, *fields[:size]]).strip()
    for piece in _prose("\n".join(fields[size:]), ruler, room - ruler(lead)):
        yield f"{lead}\n{piece}".strip()


def _table(caption: str, rows: Rows, ruler: Ruler, room: int) -> Iterator[str]:
    """Breaks between rows, and repeats the header, and the name of the section that the rows are in."""
    if not rows or ruler(caption) > room // 3:
        yield from _prose(caption, ruler, room)
        caption = ""
    used = [
        at for at in range(max(map(len, rows), default=0)) if any(row[at : at + 1] not in ([], [""]) for row in rows)
    ]
    if not used:
        yield from _prose(caption, ruler, room)
        return
    header, *body = ([row[at] if at < len(row) else "" for at in used] for row in rows)
    head = f"{caption}\n{table_row(header)}\n|{'-|' * len(header)}".strip() if any(header) else caption
    space = room - ruler(head)
    if not body:
        yield from _prose(f"{caption}\n{table_row(header)}", ruler, room)

    def size_of(row: list[str]) -> int:
        return ruler("\n" + table_row(row)) - ruler("")

    lines: list[str] = []
    left = space
    section: list[str] = []
    group = ""
    for row in filter(any, body):
        size = size_of(row)
        if len(row) > 1 and row[0] and not any(row[1:]) and size < room // 4:
            section = row
        group = "" if section is row else row[0] or group
        if lines and size > left:
            yield "\n".join([head, *lines]).strip()
            lines = []
            left = space
        # A group's name may stand in its first row only.
        for name in () if lines or section is row else (*section[:1], "" if row[0] else group):
            if name and size + size_of(above := [name, *[""] * (len(row) - 1)]) <= left:
                lines.append(table_row(above))
                left -= size_of(above)
        if size <= space:
            lines.append(table_row(row))
            left -= size
        elif section is row:
            yield from _wide_row(caption, header, row, ruler, room)
        else:
            yield from _wide_row("\n".join([caption, *section[:1]]).strip(), header, row, ruler, room)
    if lines:
        yield "\n".join([head, *lines]).strip()


def split(title: str, parts: Sequence[Part], ruler: Ruler) -> list[Passage]:
    passages: list[Passage] = []
    trail: dict[int, str] = {}
    # A heading with nothing under it, not even a lower heading, is content in itself.
    bare: Passage | None = None
    heading = ""
    for page, text in parts:
        # On a page, a heading may only be large print, such as a firm's name, so it is also kept as content.
        lead = ""
        for block in _blocks(text):
            if isinstance(block, tuple):
                if bare and block[0] <= max(trail):
                    passages.append(bare)
                    lead = ""
                trail = {level: name for level, name in trail.items() if level < block[0]} | {block[0]: block[1]}
                heading = preview(" > ".join(filter(None, trail.values())), 300)
                bare = (page, heading, f"{lead}{block[1]}") if block[1] else None
                lead += f"{block[1]}\n" if page and block[1] else ""
                continue
            if ruler(lead) > ruler.capacity // 4:
                passages += [(page, heading, piece) for piece in _prose(lead, ruler, ruler.capacity // 2)]
                bare = None
                lead = ""
            room = max(ruler.capacity // 2, ruler.capacity - ruler(with_context(title, heading, lead)) + ruler(""))
            if isinstance(block, str):
                pieces = _prose(block, ruler, room)
                pieces = _titles_moved_on(pieces, ruler, room) if page else pieces
            elif isinstance(block, _Captioned):
                pieces = list(_table(block.caption, block.rows, ruler, room))
            else:
                pieces = [piece for found in _tables(block) for piece in _table(*found, ruler, room)]
            if pieces:
                passages += [(page, heading, piece) for piece in (lead + pieces[0], *pieces[1:])]
                bare = None
                lead = ""
    return [*passages, bare] if bare else passages
