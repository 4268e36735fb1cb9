"""Cutting a document into passages that follow its pages, headings and tables, and fit the embedding model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perdure.formats.markdown import table_row
from perdure.formats.reading import Part
from perdure.rag.models.engines import tokenizer_of
from perdure.spec.values import preview

MAX_TOKENS = 256
# No model reads further, and tokenizing the rest of a huge text would only waste time.
MAX_CHARACTERS = 4000
_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*))?")
_FENCE = re.compile(r" {0,3}(```|~~~)")
_RULE = re.compile(r"[\s|:]*+-[\s|:-]*")

# Its page, its heading and its content.
Passage = tuple[int | None, str, str]
Rows = list[list[str]]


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


def _blocks(text: str) -> Iterator[str | Rows | tuple[int, str]]:
    """Stretches of prose, tables, and headings with their levels."""
    lines = text.split("\n")
    at = 0
    fence = ""
    prose: list[str] = []
    while at < len(lines):
        line = lines[at]
        following = lines[at + 1].strip() if at + 1 < len(lines) else ""
        at += 1
        block: Rows | tuple[int, str] | None = None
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


def _table(caption: str, rows: Rows, ruler: Ruler, room: int) -> Iterator[str]:
    """Breaks between rows, and repeats the header."""
    if not rows or ruler(caption) > room // 4:
        yield from _prose(caption, ruler, room)
        caption = ""
    if not rows:
        return
    used = [at for at in range(max(map(len, rows))) if any(row[at : at + 1] not in ([], [""]) for row in rows)]
    header, *body = ([row[at] if at < len(row) else "" for at in used] for row in rows)
    head = f"{caption}\n{table_row(header)}\n|{'-|' * len(header)}".strip()
    space = room - ruler(head)
    if not body:
        yield from _prose(f"{caption}\n{table_row(header)}", ruler, room)
    lines: list[str] = []
    left = space
    for row in body:
        size = ruler("\n" + (line := table_row(row))) - ruler("")
        if lines and size > left:
            yield "\n".join([head, *lines])
            lines = []
            left = space
        if size <= space:
            lines.append(line)
            left -= size
            continue
        # Too wide for one passage, so each value goes with its column's name, and each piece with the row's first.
        first, *rest = (f"{name}: {cell}" if name else cell for name, cell in zip(header, row, strict=True) if cell)
        lead = f"{caption}\n{first}".strip()
        lead, rest = (lead, rest) if rest and ruler(lead) < room // 2 else (caption, [first, *rest])
        yield from (f"{lead}\n{piece}".strip() for piece in _prose("\n".join(rest), ruler, room - ruler(lead)))
    if lines:
        yield "\n".join([head, *lines])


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
            else:
                pieces = [piece for found in _tables(block) for piece in _table(*found, ruler, room)]
            if pieces:
                passages += [(page, heading, piece) for piece in (lead + pieces[0], *pieces[1:])]
                bare = None
                lead = ""
    return [*passages, bare] if bare else passages
