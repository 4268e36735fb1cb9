"""Cutting a document into passages that follow its headings and fit what the embedding model reads."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from semantic_text_splitter import MarkdownSplitter

from perdure.rag.inference import Network
from perdure.spec.values import preview

MAX_TOKENS = 256
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n)*?---\n")


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """Each stretch of text, with the trail of headings above it."""
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse(text)
    trail: dict[str, str] = {}
    start, level = 0, ""
    for token, following in pairwise(tokens):
        if token.type == "heading_open" and token.map and token.level == 0:
            body = "\n".join(lines[start : token.map[0]]).strip()
            # A heading with nothing under it, not even a lower heading, is content in itself.
            yield " > ".join(trail.values()), body or (trail.get(level, "") if token.tag <= level else "")
            level, start = token.tag, token.map[1]
            trail = {tag: title for tag, title in trail.items() if tag < level} | {level: following.content}
    yield " > ".join(trail.values()), "\n".join(lines[start:]).strip() or trail.get(level, "")


def with_context(title: str, heading: str, content: str) -> str:
    """A passage as it is embedded, indexed and reranked: under its title and headings."""
    trail = heading if heading.startswith(title) else " > ".join(filter(None, (title, heading)))
    return f"{trail}\n{content}" if trail else content


def split(title: str, text: str, embedder: Network) -> list[tuple[str, str]]:
    """Each passage's heading and content."""
    capacity = min(embedder.max_tokens - 1, MAX_TOKENS)
    passages = []
    for trail, body in _sections(_FRONT_MATTER.sub("", text)):
        heading = preview(trail, 300)
        room = max(capacity // 2, capacity - embedder.count_tokens(with_context(title, heading, "")))
        splitter = MarkdownSplitter.from_callback(embedder.count_tokens, room)
        passages += [(heading, content) for content in splitter.chunks(body)]
    return passages
