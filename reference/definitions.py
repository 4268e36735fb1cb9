"""Reads classes and functions from Perdure's source, so that the result is the same on any version of Python."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import perdure

Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def _lines(module: str) -> list[str]:
    path = Path(perdure.__file__).parent.joinpath(*module.split(".")[1:])
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text().splitlines()


@cache
def tree_of(module: str) -> ast.Module:
    return ast.parse("\n".join(_lines(module)))


def name_of(node: ast.stmt) -> str:
    match node:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            return node.name
        case ast.AnnAssign(target=target) | ast.Assign(targets=[target]):
            name = ast.unparse(target).removeprefix("self.")
            return name if name.isidentifier() else ""
    return ""


@dataclass(frozen=True)
class Definition:
    module: str
    node: ast.stmt
    # The statement after it, which may be its docstring.
    following: ast.stmt | None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def doc(self) -> str:
        """Its docstring. For a field or an alias with none, the comment above it."""
        if isinstance(self.node, ast.ClassDef | Function):
            return ast.get_docstring(self.node) or ""
        match self.following:
            case ast.Expr(value=ast.Constant(value=str(text))):
                return inspect.cleandoc(text)
        comment: list[str] = []
        for line in reversed(_lines(self.module)[: self.node.lineno - 1]):
            if not line.strip().startswith("#"):
                break
            comment.insert(0, line.strip(" #"))
        return " ".join(comment)

    def members(self) -> dict[str, "Definition"]:
        """Of a class, with those that it inherits from Perdure's other classes."""
        if not isinstance(self.node, ast.ClassDef):
            return {}
        found: dict[str, Definition] = {}
        for base in self.node.bases:
            if parent := find(self.module, ast.unparse(base)):
                found |= parent.members()
        own = {member.name: member for member in _within(self.module, self.node.body)}
        if "__init__" in own:
            found |= {attribute.name: attribute for attribute in own["__init__"]._attributes()}
        return found | own

    def _attributes(self) -> list["Definition"]:
        """Of a method, what it assigns to `self`."""
        assert isinstance(self.node, Function)
        return [each for each in _within(self.module, self.node.body) if ast.unparse(each.node).startswith("self.")]


def _within(module: str, body: list[ast.stmt]) -> Iterator[Definition]:
    for node, following in zip(body, [*body[1:], None], strict=True):
        if name_of(node):
            yield Definition(module, node, following)


def _imports(module: str) -> dict[str, tuple[str, str]]:
    """The module and the original name of each name that is imported from within Perdure."""
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(tree_of(module))
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] == "perdure"
        for alias in node.names
    }


@cache
def find(module: str, name: str) -> Definition | None:
    """What a name means in a module, if Perdure defines it. Of a function with overloads, the implementation."""
    own = {each.name: each for each in _within(module, tree_of(module).body)}
    if name in own:
        return own[name]
    source = _imports(module).get(name)
    return find(*source) if source else None


def exports(module: str) -> list[Definition]:
    """What `__all__` lists or, with none, what the module imports from within Perdure."""
    listed = find(module, "__all__")
    names = ast.literal_eval(listed.node.value) if listed and isinstance(listed.node, ast.Assign) else _imports(module)
    found = []
    for name in sorted(names, key=lambda name: (name.lower(), name)):
        if (definition := find(module, name)) is None:
            raise LookupError(f"{module} exports {name}, whose definition cannot be found.")
        found.append(definition)
    return found
