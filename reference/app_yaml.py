"""Every field of app.yaml, from the JSON Schema that editors are given."""

from collections.abc import Iterable, Iterator

from perdure.spec.app import App
from perdure.spec.nodes import NODE_KINDS, BaseNode
from perdure.spec.values import Json
from reference.fields import alternatives, default_of, item_of, type_of
from reference.markdown import document, link, table

INTRODUCTION = """
Every field that app.yaml can hold. [Apps](../apps.md) and [flows](../flows.md) show how they fit together.
`perdure schema` prints the same descriptions as a JSON Schema, for an editor. An unknown key is an error.

- A *duration* is a number of seconds, or text such as `500ms`, `30s`, `1h30m` or `2d`.
- A *map* has keys that you choose. In a path such as `roles.NAME`, `NAME` is one of them.
- A *template* is text in [Jinja](../flows.md#templates-and-conditions), and a *condition* is a Jinja expression.
- A *turn* is the work of answering one message, and a *run* is one execution of a flow.
- A field with no default that is not marked as required may be left out.
"""
NODES = "Nodes"
ABOUT_NODES = "A node is one step of a flow. It has exactly one of these keys, which says what kind it is: {kinds}."


def _referred(schema: Json, path: str) -> Iterator[tuple[str, str]]:
    """The name of each definition that a field holds, and the path that leads to it."""
    for member in alternatives(schema):
        if "$ref" in member:
            yield member["$ref"].rpartition("/")[2], path
        elif item := item_of(member):
            yield from _referred(item, f"{path}[]" if member.get("type") == "array" else f"{path}.NAME")


class _Page:
    def __init__(self) -> None:
        self._root = App.model_json_schema()
        self._definitions: dict[str, Json] = self._root["$defs"]
        self._kinds = {node.__name__: kind for kind, node in NODE_KINDS.items()}
        self._paths: dict[str, list[str]] = {}
        self._visit(self._root, "")

    def _visit(self, definition: Json, path: str) -> None:
        for key, field in definition["properties"].items():
            for name, place in _referred(field, f"{path}.{key}".lstrip(".")):
                paths = self._paths.setdefault(name, [])
                if place not in paths:
                    paths.append(place)
                    self._visit(self._definitions[name], place)

    def _link(self, reference: str) -> str:
        name = reference.rpartition("/")[2]
        return link(NODES, "Node") if name in self._kinds else link(name)

    def _table(self, definition: Json, keys: Iterable[str]) -> str:
        required = definition.get("required", ())
        rows = []
        for key in sorted(keys, key=lambda key: key not in required):
            field = definition["properties"][key]
            default = "required" if key in required else default_of(field)
            rows.append([f"`{key}`", type_of(field, self._link), default, field.get("description", "")])
        return table(["Field", "Type", "Default", "Description"], rows)

    def _section(self, name: str) -> list[str]:
        definition = self._definitions[name]
        places = ", ".join(f"`{path}`" for path in self._paths[name])
        about = definition.get("description", "")
        return [f"## {name}", f"At {places}.", about, self._table(definition, definition["properties"])]

    def _nodes(self) -> list[str]:
        shared = BaseNode.model_json_schema()
        headings = {name: f"`{kind}` node" for name, kind in self._kinds.items()}
        kinds = ", ".join(link(headings[name], f"`{kind}`") for name, kind in self._kinds.items())
        parts = [f"## {NODES}", ABOUT_NODES.format(kinds=kinds), "Every kind takes these fields."]
        parts.append(self._table(shared, shared["properties"]))
        for name, heading in headings.items():
            definition = self._definitions[name]
            own = [key for key, field in definition["properties"].items() if field != shared["properties"].get(key)]
            parts += [f"### {heading}", definition.get("description", ""), self._table(definition, own)]
        return parts

    def parts(self) -> list[str]:
        parts = ["## Top level", self._table(self._root, self._root["properties"])]
        for name in self._paths:
            if name not in self._kinds:
                parts += self._section(name)
        return [part for part in (*parts, *self._nodes()) if part]


def page() -> str:
    return document("app.yaml", INTRODUCTION, *_Page().parts())
