"""The XML parts of a Word, Excel or PowerPoint file, and the links between them."""

import io
import posixpath
import zipfile
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

# lxml has no type hints of its own.
Element = Any


class Link(NamedTuple):
    # The last word of its type, such as "chart".
    kind: str
    part: str


def attribute(element: Element, name: str) -> str | None:
    """By its local name, since the strict and the usual formats differ in their namespaces."""
    found = () if element is None else element.attrib.items()
    return next((str(value) for key, value in found if key.rpartition("}")[2] == name), None)


def link_id(element: Element) -> str:
    return next((str(value) for key, value in element.attrib.items() if key.endswith("relationships}id")), "")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def drawn_text(element: Element) -> str:
    """The paragraphs of a shape, a line for each."""
    lines = ("".join(run.text or "" for run in paragraph.iter("{*}t")) for paragraph in element.iter("{*}p"))
    return "\n".join(line for line in lines if line.strip())


class Package:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._names = {name.replace("\\", "/").lower(): name for name in self._archive.namelist()}
        self._changed: dict[str, bytes] = {}

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._names

    def read(self, part: str) -> bytes:
        return self._archive.read(self._names[part.lower()])

    def xml(self, part: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True)
        return etree.fromstring(self.read(part), parser)

    def links(self, part: str) -> dict[str, Link]:
        """By their ids. Those that lead out of the file, or nowhere, are left out."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.xml(listing) if listing in self else ():
            target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", "")))).lstrip("/")
            if target in self:
                links[link.get("Id")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links

    def linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind == kind]

    def main_part(self, usual: str) -> str:
        return next(iter(self.linked("", "officeDocument")), usual)

    def replace(self, part: str, content: bytes | Element) -> None:
        self._changed[self._names[part.lower()]] = content if isinstance(content, bytes) else etree.tostring(content)

    def saved(self) -> bytes:
        if not self._changed:
            return self._data
        with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
            for name in self._names.values():
                archive.writestr(name, self._changed.get(name) or self._archive.read(name))
        return out.getvalue()
