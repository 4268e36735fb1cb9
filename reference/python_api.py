"""Everything that the public modules export, with the types that their signatures name."""

import ast
from collections.abc import Iterator

from reference.definitions import Definition, Function, exports, find, tree_of
from reference.markdown import document, link, table

MODULES = ("perdure", "perdure.toolkit", "perdure.testing", "perdure.client")
SPECIAL_METHODS = ("__init__", "__call__")
# These say how a class is stored, and nothing about its use.
HIDDEN = ("model_config",)
LINE_LENGTH = 100

INTRODUCTION = """
What an app, a test or a client can import. [Tools](../tools.md), [abilities](../abilities.md) and
[testing](../testing.md) show these in use. `Json` stands for `dict[str, Any]`.
"""
SUPPORTING = """
The signatures above name these types. Their modules are not a stable interface, so import one only if you must, as a
plugin's `Index` does with `Entry`.
"""


def public_members(definition: Definition) -> list[Definition]:
    return [
        member
        for name, member in definition.members().items()
        if name in SPECIAL_METHODS or not (name.startswith("_") or name in HIDDEN)
    ]


def _parameter(parameter: ast.arg, default: ast.expr | None = None) -> str:
    return ast.unparse(parameter) + (f" = {ast.unparse(default)}" if default else "")


def _parameters(taken: ast.arguments) -> list[str]:
    positional = [*taken.posonlyargs, *taken.args]
    defaults = [*[None] * (len(positional) - len(taken.defaults)), *taken.defaults]
    words = list(map(_parameter, positional, defaults))
    if taken.posonlyargs:
        words.insert(len(taken.posonlyargs), "/")
    if taken.vararg or taken.kwonlyargs:
        words.append(f"*{_parameter(taken.vararg)}" if taken.vararg else "*")
    words += map(_parameter, taken.kwonlyargs, taken.kw_defaults)
    if taken.kwarg:
        words.append(f"**{_parameter(taken.kwarg)}")
    return [word for word in words if word not in ("self", "cls")]


def _signature(node: Function, name: str) -> str:
    parameters = _parameters(node.args)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    keyword = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    line = f"{keyword}{name}({', '.join(parameters)}){returns}"
    if len(line) > LINE_LENGTH:
        line = "\n".join([f"{keyword}{name}(", *(f"    {each}," for each in parameters), f"){returns}"])
    decorators = [f"@{ast.unparse(each)}" for each in node.decorator_list]
    return "\n".join([*decorators, line])


def _block(text: str, language: str = "python") -> str:
    return f"```{language}\n{text}\n```"


def _default(value: ast.expr | None) -> str:
    if not isinstance(value, ast.Call) or ast.unparse(value.func).lower() != "field":
        return f"`{ast.unparse(value)}`" if value else ""
    options = {keyword.arg: keyword.value for keyword in value.keywords}
    if "default_factory" in options:
        return f"`{ast.unparse(options['default_factory'])}()`"
    return _default(next(iter(value.args), options.get("default")))


def _without_doc(annotation: ast.expr) -> tuple[str, str]:
    """A reply's field is described within its type, as `Annotated[int, Doc("...")]`."""
    match annotation:
        case ast.Subscript(value=ast.Name(id="NotRequired"), slice=inner):
            kind, description = _without_doc(inner)
            return f"NotRequired[{kind}]", description
        case ast.Subscript(slice=ast.Tuple(elts=[inner, ast.Call(func=ast.Name(id="Doc"), args=[text])])):
            return ast.unparse(inner), ast.literal_eval(text)
    return ast.unparse(annotation), ""


def _field_row(member: Definition) -> list[str] | None:
    match member.node:
        case ast.AnnAssign(target=ast.Attribute(), annotation=annotation):
            return [f"`{member.name}`", f"`{ast.unparse(annotation)}`", "", member.doc]
        case ast.Assign(targets=[ast.Attribute()]):
            return [f"`{member.name}`", "", "", member.doc]
        case ast.AnnAssign(annotation=annotation, value=value):
            shown, description = _without_doc(annotation)
            return [f"`{member.name}`", f"`{shown}`", _default(value), description or member.doc]
        case ast.Assign(value=value):
            return [f"`{member.name}`", "", _default(value), member.doc]
        case ast.FunctionDef(decorator_list=[ast.Name(id="property" | "cached_property")], returns=ast.expr() as kind):
            return [f"`{member.name}`", f"`{ast.unparse(kind)}`", "", member.doc]
    return None


def _class_parts(definition: Definition) -> Iterator[str]:
    yield definition.doc
    members = public_members(definition)
    if rows := [row for member in members if (row := _field_row(member))]:
        yield table(["Field", "Type", "Default", "Description"], rows)
    for member in members:
        if isinstance(member.node, Function) and not _field_row(member):
            name = definition.name if member.name == "__init__" else f"{definition.name}.{member.name}"
            yield _block(_signature(member.node, name))
            yield member.doc


def _entry(definition: Definition) -> list[str]:
    node = definition.node
    if isinstance(node, ast.ClassDef):
        return list(_class_parts(definition))
    if not isinstance(node, Function):
        # Ruff would rewrite the quotes of a block that is valid Python.
        return [_block(ast.unparse(node), "text"), definition.doc]
    forms = [each for each in tree_of(definition.module).body if isinstance(each, Function) and each.name == node.name]
    # Where there are overloads, they say more than the implementation that follows them.
    return [_block("\n".join(_signature(form, node.name) for form in forms[:-1] or forms)), definition.doc]


def _named_types(definition: Definition) -> Iterator[Definition]:
    """The definitions that its signatures and fields name."""
    for member in public_members(definition) or [definition]:
        match member.node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() as function:
                parameters = (node for node in ast.walk(function.args) if isinstance(node, ast.arg))
                annotations = [*(parameter.annotation for parameter in parameters), function.returns]
            case ast.AnnAssign(annotation=annotation) | ast.Assign(targets=[ast.Name()], value=annotation):
                annotations = [annotation]
            case _:
                annotations = []
        for node in (node for each in annotations if each for node in ast.walk(each)):
            if isinstance(node, ast.Name) and (found := find(member.module, node.id)) and _is_type(found):
                yield found


def _is_type(definition: Definition) -> bool:
    """A class or an alias, as against a constant, a type variable or a part of the server."""
    is_named_so = definition.name[0].isupper() and not definition.name.isupper()
    is_server = definition.module.startswith(("perdure.runtime", "perdure.workers"))
    return is_named_so and not is_server and definition.name not in ("Json", "Doc", "JsonNumber")


def supporting_types(exported: list[Definition]) -> list[Definition]:
    seen = list(exported)
    for definition in seen:
        seen += [each for each in dict.fromkeys(_named_types(definition)) if each not in seen]
    return sorted(seen[len(exported) :], key=lambda each: (each.name, each.module))


def _heading(definition: Definition) -> str:
    """An anchor has no capitals, so the word keeps `tool` apart from `Tool`."""
    return f"class {definition.name}" if isinstance(definition.node, ast.ClassDef) else definition.name


def page() -> str:
    exported = {module: exports(module) for module in MODULES}
    contents = []
    parts = []
    for module, definitions in exported.items():
        contents.append([link(module), ", ".join(link(_heading(each), each.name) for each in definitions)])
        parts += [f"## {module}", ast.get_docstring(tree_of(module)) or ""]
        for definition in definitions:
            parts += [f"### {_heading(definition)}", *_entry(definition)]
    parts += ["## Supporting types", SUPPORTING]
    for definition in supporting_types([each for definitions in exported.values() for each in definitions]):
        parts += [f"### {definition.name}", f"From `{definition.module}`.", *_entry(definition)]
    return document("Python API", INTRODUCTION, table(["Module", "Exports"], contents), *filter(None, parts))
