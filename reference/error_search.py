"""Finds the error codes in Perdure's source, without running it."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import perdure

PACKAGE = Path(perdure.__file__).parent
# The codes of an example belong to that app.
NOT_SEARCHED = ("examples", "migrations")


@dataclass(frozen=True)
class Use:
    code: str
    # The class or function that is given the code, and then its base classes.
    makers: tuple[str, ...]
    place: str


def _name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]


def _parameters_of(definition: ast.AST) -> list[str]:
    """The positional parameters of a function, or of the constructor that a class itself defines."""
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return [parameter.arg for parameter in definition.args.args if parameter.arg not in ("self", "cls")]
    members = list(ast.iter_child_nodes(definition))
    for member in members:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return _parameters_of(member)
    return [ast.unparse(member.target) for member in members if isinstance(member, ast.AnnAssign)]


class _Definitions:
    """Where each class and function takes its `code`, if it has one."""

    def __init__(self, trees: Iterable[ast.Module]) -> None:
        self._bases: dict[str, str] = {}
        self._parameters: defaultdict[str, list[list[str]]] = defaultdict(list)
        for node in (node for tree in trees for node in ast.walk(tree)):
            if isinstance(node, ast.ClassDef) and node.bases:
                self._bases[node.name] = _name(node.bases[0])
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) and _parameters_of(node):
                self._parameters[node.name].append(_parameters_of(node))

    def lineage(self, name: str) -> tuple[str, ...]:
        names = [name]
        while self._bases.get(names[-1], name) not in names:
            names.append(self._bases[names[-1]])
        return tuple(names)

    def positions(self, name: str) -> set[int]:
        owner = next((each for each in self.lineage(name) if each in self._parameters), name)
        return {names.index("code") for names in self._parameters.get(owner, ()) if "code" in names}

    def base_of(self, name: str) -> str:
        return self._bases.get(name, name)


def _assigned(name: ast.expr, tree: ast.Module) -> list[ast.expr]:
    """Every value that the module assigns to this name."""
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    return [each.value for each in assignments if ast.unparse(each.targets[0]) == ast.unparse(name)]


def _texts(node: ast.expr | None, tree: ast.Module) -> Iterator[str]:
    """The literal texts that an expression can stand for."""
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.IfExp():
            yield from _texts(node.body, tree)
            yield from _texts(node.orelse, tree)
        case ast.BoolOp(values=parts):
            for part in parts:
                yield from _texts(part, tree)
        case ast.Call(func=ast.Attribute(attr="get", value=table), args=[_, *defaults]):
            values = [value for each in _assigned(table, tree) if isinstance(each, ast.Dict) for value in each.values]
            for part in (*values, *defaults):
                yield from _texts(part, tree)
        case ast.Call(func=ast.Name(id="str" | "preview"), args=[part, *_]):
            yield from _texts(part, tree)
        case ast.Call(func=ast.Name(id="next"), args=[_, part]):
            yield from _texts(part, tree)
        case ast.Name():
            for value in _assigned(node, tree):
                # Names are followed one step, so that `code = code or "x"` comes to an end.
                yield from _texts(value, ast.Module([], []))


def _candidates(node: ast.AST, within: str, definitions: _Definitions) -> Iterator[tuple[ast.expr | None, str]]:
    """Each expression below `node` that is used as a code, with the name of what takes it."""
    match node:
        case ast.ClassDef():
            within = node.name
        case ast.Call():
            is_super = ast.unparse(node.func) == "super().__init__"
            callee = definitions.base_of(within) if is_super else _name(node.func)
            maker = within if is_super else callee
            yield from ((node.args[at], maker) for at in definitions.positions(callee) if at < len(node.args))
            yield from ((keyword.value, maker) for keyword in node.keywords if keyword.arg == "code")
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            yield from ((value, "dict") for key, value in pairs if key and ast.unparse(key) == "'code'")
        case ast.arguments():
            defaults = zip(reversed(node.args), reversed(node.defaults), strict=False)
            yield from ((value, within) for parameter, value in defaults if parameter.arg == "code")
    for child in ast.iter_child_nodes(node):
        yield from _candidates(child, within, definitions)


def uses(package: Path = PACKAGE) -> list[Use]:
    """Each literal that is given as a parameter named `code`, or under the key "code"."""
    files = (path.relative_to(package) for path in sorted(package.rglob("*.py")))
    trees = {file: ast.parse((package / file).read_text()) for file in files if not {*file.parts} & {*NOT_SEARCHED}}
    definitions = _Definitions(trees.values())
    return [
        Use(code, definitions.lineage(maker), f"{file}:{value.lineno}")
        for file, tree in trees.items()
        for value, maker in _candidates(tree, "", definitions)
        if value is not None
        for code in _texts(value, tree)
        if code
    ]
