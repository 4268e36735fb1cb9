"""Checks of everything outside flows: the chat entry, models, roles and tools."""

from collections.abc import Iterator

from perdure.spec.app import ROLE_NAMES, App, Role
from perdure.spec.check.expressions import CLOCK, Expressions, ambient
from perdure.spec.check.guards import check_guards
from perdure.spec.check.memory import above_memory, data_shape
from perdure.spec.check.problems import Problem, Where, above_level, bad_schema, missing_deadline, unknown
from perdure.spec.check.scopes import check_scope
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.check.teams import check_abilities
from perdure.spec.errors import Fault
from perdure.spec.templates.language import names_in
from perdure.spec.tools import SEARCH_KNOWLEDGE, ToolSpec
from perdure.spec.version import Version

MAX_SUMMARY = 128


def check_definitions(version: Version) -> Iterator[Problem]:
    app = version.app
    yield from unknown(("chat",), "flow or role", app.chat, app.flows.keys() | app.roles.keys())
    lighter = app.limits.busy.chat if app.limits.busy else None
    yield from unknown(("limits", "busy", "chat"), "flow or role", lighter, app.flows.keys() | app.roles.keys())
    if not app.roles and not app.flows:
        yield Problem(("name",), "The app has no roles and no flows.", "Add a role under `roles:`.")
    elif not app.chat_target and not app.flows and not any(role.subscribes for role in app.roles.values()):
        cause = "The app has several roles, and does not say which one answers messages."
        yield Problem(("roles",), cause, f"Add a line such as `chat: {next(iter(app.roles))}`.")
    yield from _models(version)
    yield from _prices(version.app)
    if app.rag.embedding_base_url and not app.rag.embedding_model:
        yield Problem(("rag",), "The embedding server is not told which model to use.", "Add `embedding_model:`.")
    for name, role in app.roles.items():
        yield from _role(("roles", name), version, name, role)
    for tool in version.tools.values():
        yield from () if tool.builtin else _tool(("tools", tool.name), tool)


def _models(version: Version) -> Iterator[Problem]:
    models = version.app.models
    for name, model in models.items():
        where = ("models", name)
        yield from unknown((*where, "fallback"), "model", model.fallback, {"default", *models})
        if (model.output_limit or 0) >= model.context_window:
            yield Problem(where, "The output limit fills the whole context window.", "Raise context_window.")
        if model.api_key and "${" not in model.api_key:
            cause = "A key written here is stored with every version of the app."
            yield Problem((*where, "api_key"), cause, 'Write api_key: "${SOME_VARIABLE}".', warning=True)


def _prices(app: App) -> Iterator[Problem]:
    """A budget in money would never be reached by a model that has no price."""
    limits = app.limits
    if any(allowance.cost for allowance in (limits.tenant, limits.user, *limits.tenants.values())):
        guards = (guard for role in app.roles.values() for guard in (*role.guards.input, *role.guards.output))
        judges = (guard.model for guard in guards if guard.judge)
        for name in sorted({*app.models, *judges, *(role.model for role in app.roles.values())}):
            if app.model(name).price is None:
                cause = f"There is a budget in money, but model {name!r} has no price."
                fix = f"Add `price: {{input: 2, output: 8}}` under `models.{name}`, for a million tokens. It may be 0."
                yield Problem(("models", name) if name in app.models else ("limits",), cause, fix)


def _role(where: Where, version: Version, name: str, role: Role) -> Iterator[Problem]:
    yield from unknown((*where, "model"), "model", role.model, {"default", *version.app.models})
    yield from bad_schema((*where, "input"), role.input, version)
    yield from bad_schema((*where, "output"), role.output, version)
    for index, tool in enumerate(role.tools):
        yield from unknown((*where, "tools", index), "tool", tool, version.tools)
        if tool in version.tools:
            yield from above_level((*where, "tools", index), version, tool, name)
    for index, memory in enumerate(role.memory):
        at = (*where, "memory", index)
        yield from list(unknown(at, "memory", memory, version.app.memory)) or above_memory(at, version, memory, name)
    yield from check_abilities(where, version, name)
    yield from check_guards(where, version, role)
    if isinstance(role.window.summary, str):
        yield from unknown((*where, "window"), "model", role.window.summary, {"default", *version.app.models})
    if SEARCH_KNOWLEDGE.name in role.tools and role.knowledge_scope is None:
        cause = f"Role {name!r} has no knowledge_scope, so search_knowledge will find nothing."
        yield Problem((*where, "tools"), cause, "Add a scope such as `knowledge_scope: ^/kb/`.", warning=True)
    yield from check_scope((*where, "knowledge_scope"), role)
    yield from _instructions((*where, "instructions_file" if role.instructions_file else "instructions"), version, name)


def _instructions(where: Where, version: Version, name: str) -> list[Problem]:
    """Names that come from a node's `with` are checked at that node, unless the role also answers alone."""
    problems: list[Problem] = []
    instructions = version.app.roles[name].instructions
    recalled = [memory for memory in version.app.roles[name].memory if memory in version.app.memory]
    lists = {memory: Shape({"type": "array", "items": data_shape(version, memory)}) for memory in recalled}
    scope = dict.fromkeys(ROLE_NAMES, ANY) | ambient(version.app) | {"memory": Shape.of_fields(lists)}
    try:
        if version.app.chat_target != name or name in version.app.flows or version.app.roles[name].input:
            scope = dict.fromkeys(names_in(instructions), ANY) | scope
        if "now" in names_in(instructions):
            cause = "`now` makes these instructions differ in every turn, so no provider can cache the prompt."
            fix = "The model is told the date anyway. Pass the time in a node's `with`, or use `today`."
            problems.append(Problem(where, cause, fix, warning=True))
    except Fault:
        pass  # Reported just below.
    Expressions(scope, problems.append).value(where, instructions)
    return problems


def _tool(where: Where, tool: ToolSpec) -> Iterator[Problem]:
    if len(tool.description.partition("\n")[0]) > MAX_SUMMARY:
        cause = f"The summary line of tool {tool.name!r} is over {MAX_SUMMARY} characters."
        yield Problem(where, cause, "Keep the first line short, and put details below it.", warning=True)
    parameters = tool.parameters.get("properties", {})
    for name, schema in parameters.items():
        if not (isinstance(schema, dict) and schema.get("description")):
            cause = f"Parameter {name!r} of tool {tool.name!r} has no description."
            yield Problem(where, cause, "Describe it under `Args:` in the docstring.", warning=True)
    if tool.approval:
        yield from missing_deadline(where, tool.approval)
    problems: list[Problem] = []
    shape = Shape(tool.parameters)
    scope = {"caller": ANY} | CLOCK | {name: shape.field(name) or ANY for name in parameters}
    if tool.approval and tool.approval.when:
        Expressions(scope, problems.append).condition(where, tool.approval.when)
    Expressions(scope, problems.append).value(where, tool.confirm)
    yield from problems
