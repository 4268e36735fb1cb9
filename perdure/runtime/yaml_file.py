"""Reading app.yaml as plain data, while remembering the line of everything in it."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from perdure.runtime import yaml_traps
from perdure.runtime.findings import BadApp, Finding, read_text
from perdure.spec.check.problems import Where

MAX_MEGABYTES = 2
MAX_VALUES = 200_000
MAX_DEPTH = 50
_TAG = "tag:yaml.org,2002:"
_QUOTE = 'Put a value in quotes if it begins with {{ or holds ": ", as in "{{ input.content }}".'


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Where, int] = {(): 1}
        self._count = 0
        # The places of the values written after `|`, whose lines are the file's own.
        self._blocks: set[Where] = set()
        self._text = read_text(path, MAX_MEGABYTES)
        # Each once, though an alias repeats those of its anchor.
        self.warnings: dict[Finding, None] = {}
        self._report(yaml_traps.markdown_fence(path, self._text))
        self._report(yaml_traps.odd_spaces(path, self._text))
        self._yaml = YAML(typ="safe", pure=True)
        try:
            root = self._yaml.compose(self._text)
        except MarkedYAMLError as error:
            # An unclosed quote or bracket is noticed far below the place where it was opened.
            unclosed = error.context_mark and any(word in (error.context or "") for word in ("flow", "quoted"))
            mark = error.context_mark if unclosed else error.problem_mark
            cause = f"This is not valid YAML: {' '.join(filter(None, (error.context, error.problem)))}."
            fix = f"Indent with spaces, and close every bracket and quote. {_QUOTE}"
            if self._text.startswith("\t", mark.index):
                cause = "This is not valid YAML: the line has a tab."
                fix = "Use spaces in its place."
            raise BadApp(Finding(path, mark.line + 1, cause, fix)) from None
        except (YAMLError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
            raise BadApp(Finding(path, 1, f"This is not usable YAML: {cause}.", "Correct the file.")) from None
        self.data: Any = None if root is None else self._plain(root, ())

    def line(self, where: Where, within: int | None = None) -> int:
        """The line of a place, or of the nearest thing around it that the file has. `within` is a line of its text."""
        if within and where in self._blocks:
            return self._lines[where] + within
        return next(self._lines[where[:end]] for end in range(len(where), -1, -1) if where[:end] in self._lines)

    def has(self, where: Where) -> bool:
        return where in self._lines

    def _report(self, findings: Iterable[Finding]) -> None:
        found = list(findings)
        if any(not finding.warning for finding in found):
            raise BadApp(*found)
        self.warnings.update(dict.fromkeys(found))

    def _refuse(self, node: Node, cause: str, fix: str) -> BadApp:
        return BadApp(Finding(self.path, node.start_mark.line + 1, cause, fix))

    def _plain(self, node: Node, where: Where) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or len(where) > MAX_DEPTH:
            cause = f"With its aliases expanded, the file has over {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            raise self._refuse(node, cause, "Simplify it.")
        self._lines.setdefault(where, node.start_mark.line + 1)
        if not str(node.tag).startswith(_TAG) or "/" in str(node.tag):
            raise self._refuse(node, f"The tag {node.tag} is not supported.", "Remove it, or quote the value.")
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*where, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, where)
        assert isinstance(node, ScalarNode)
        if node.style == "|":
            self._blocks.add(where)
        return self._scalar(node)

    def _scalar(self, node: ScalarNode) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in ("int", "float", "bool", "null"):
            self._report(yaml_traps.changed_text(self.path, node, self._text))
            return node.value
        try:
            value = Decimal(node.value) if kind == "float" else self._yaml.constructor.construct_object(node)
        except (InvalidOperation, ValueError, KeyError):
            raise self._refuse(node, f"{node.value} is not a usable {kind}.", "Correct it, or quote it.") from None
        self._report(yaml_traps.changed_number(self.path, node, value))
        return value

    def _mapping(self, node: MappingNode, where: Where) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise self._refuse(key, "YAML reads this as a mapping used as a key.", _QUOTE)
            if key.value in own:
                raise self._refuse(key, f"The key {key.value!r} appears twice.", "Rename or remove one.")
            self._lines[(*where, key.value)] = key.start_mark.line + 1
            plain = self._plain(value, (*where, key.value))
            sources = plain if isinstance(plain, list) else [plain]
            if key.tag == f"{_TAG}merge" and all(isinstance(source, dict) for source in sources):
                merged = {name: item for source in reversed(sources) for name, item in source.items()} | merged
            else:
                own[key.value] = plain
        return merged | own
