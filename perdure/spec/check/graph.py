"""Checks of a flow's names and of its graph."""

import keyword
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from perdure.spec.check.memory import above_memory
from perdure.spec.check.problems import Problem, Where, above_level, bad_schema, missing_deadline, unknown
from perdure.spec.check.teams import check_publish, check_team_node
from perdure.spec.flows import INPUT, Flow
from perdure.spec.nodes import (
    ActingNode,
    AskNode,
    ClassifyNode,
    FlowNode,
    GroupNode,
    OutsideEvent,
    PipelineNode,
    PublishNode,
    RecallNode,
    RememberNode,
    RepeatableNode,
    RetrieveNode,
    ReviewNode,
    RoleNode,
    StartNode,
    ToolNode,
    WaitNode,
)
from perdure.spec.schemas import fields_of
from perdure.spec.version import Version

_RESERVED = {INPUT, "caller", "entities", "true", "false", "none", "self", "loop", "range", "decimal"}


def check_names(where: Where, version: Version, flow: Flow) -> Iterator[Problem]:
    roles = version.app.roles
    yield from unknown((*where, "as"), "role", flow.as_, roles)
    yield from bad_schema((*where, "input"), flow.input, version)
    for name, node in flow.nodes.items():
        at = (*where, "nodes", name)
        if not name.isidentifier() or name.lower() in _RESERVED or keyword.iskeyword(name) or len(name) > 64:
            fix = "Use up to 64 letters, digits and underscores, and no reserved word."
            yield Problem(at, f"{name!r} cannot name a node, since templates could not refer to it.", fix)
        match node:
            case ClassifyNode():
                yield from unknown((*at, "classify"), "set of intents", node.classify, version.app.intents)
            case RoleNode():
                yield from unknown((*at, "role"), "role", node.role, roles)
            case ToolNode():
                yield from unknown((*at, "tool"), "tool", node.tool, version.tools)
            case RememberNode(remember=memory) | RecallNode(recall=memory):
                yield from unknown((*at, node.kind), "memory", memory, version.app.memory)
            case GroupNode() | PipelineNode():
                yield from check_team_node(at, version, node)
            case FlowNode():
                yield from unknown((*at, "flow"), "flow", node.flow, version.app.flows)
            case StartNode():
                yield from unknown((*at, "start"), "flow", node.start, version.app.flows)
            case AskNode():
                yield from bad_schema((*at, "ask"), node.ask, version)
                yield from unknown((*at, "model"), "model", node.model or None, {"default", *version.app.models})
            case RetrieveNode(rewrite=str() as model):
                yield from unknown((*at, "rewrite"), "model", model, {"default", *version.app.models})
            case WaitNode(wait=OutsideEvent() as awaited):
                yield from bad_schema((*at, "wait", "schema"), awaited.schema_, version)
            case ReviewNode(editable=dict() as editable):
                for field, schema in editable.items():
                    yield from bad_schema((*at, "editable", field), schema, version)
        if isinstance(node, ActingNode):
            yield from unknown((*at, "as"), "role", node.as_, roles)
    for number, edge in enumerate(flow.edges):
        for field, schema in edge.contract.items():
            yield from bad_schema((*where, "edges", number, "contract", field), schema, version)


def check_edge_ends(where: Where, flow: Flow) -> Iterator[Problem]:
    for number, edge in enumerate(flow.edges):
        yield from unknown((*where, "edges", number, "from"), "node", edge.source, {INPUT, *flow.nodes})
        yield from unknown((*where, "edges", number, "to"), "node", edge.target, flow.nodes)


def check_paths(where: Where, flow: Flow) -> Iterator[Problem]:
    reached = flow.reachable([INPUT])
    for name in flow.nodes:
        if name not in reached:
            cause = f"Node {name!r} is unreachable: no path leads to it from input."
            yield Problem((*where, "nodes", name), cause, f"Add an edge to {name!r}, or remove the node.")


def find_cycle(where: Where, flow: Flow) -> Problem | None:
    try:
        _ = flow.ancestors
    except CycleError as error:
        cycle: list[str] = error.args[1]
        links = set(pairwise(cycle))
        last = max(number for number, edge in enumerate(flow.edges) if (edge.source, edge.target) in links)
        cause = f"The edges form a cycle: {' -> '.join(cycle)}."
        return Problem((*where, "edges", last), cause, "Remove one of them; each node runs at most once.")
    return None


def check_rules(where: Where, version: Version, flow: Flow) -> Iterator[Problem]:
    """Needs every name to be known."""
    for name, node in flow.nodes.items():
        at = (*where, "nodes", name)
        if isinstance(node, PublishNode):
            yield from check_publish(at, version, node)
        elif isinstance(node, ToolNode):
            if version.tools[node.tool].builtin not in (None, "search", "remember"):
                yield Problem((*at, "tool"), f"{node.tool!r} comes with a role's ability.", "Use that role.")
            yield from above_level((*at, "tool"), version, node.tool, flow.role_of(node))
        elif isinstance(node, RetrieveNode):
            role = flow.role_of(node)
            if role is None or version.app.roles[role].knowledge_scope is None:
                cause = f"Node {name!r} searches with no knowledge scope, so it will find nothing."
                yield Problem(at, cause, "Name, with `as:`, a role that has a knowledge_scope.", warning=True)
        elif isinstance(node, RememberNode):
            yield from above_memory(at, version, node.remember, flow.role_of(node))
        elif isinstance(node, RecallNode):
            yield from above_memory(at, version, node.recall, flow.role_of(node))
            for field in node.filter:
                yield from unknown((*at, "filter"), "indexed field", field, version.app.memory[node.recall].filterable)
        elif isinstance(node, ReviewNode):
            yield from missing_deadline(at, node)
        elif isinstance(node, AskNode):
            yield from _check_ask(at, version, node)
        if isinstance(node, ToolNode) and version.tools[node.tool].confirm:
            yield from _check_confirm(at, version, node)
        if isinstance(node, RepeatableNode) and node.for_each is not None and node.loop:
            yield Problem(at, f"Node {name!r} has both `for_each` and `loop`.", "Move one into a sub-flow.")
    for number, edge in enumerate(flow.edges):
        at = (*where, "edges", number, "outcome")
        source = flow.nodes.get(edge.source)
        tool = version.tools[source.tool] if isinstance(source, ToolNode) else None
        gated = isinstance(source, ReviewNode) or bool(tool and (tool.approval or tool.confirm))
        if (edge.outcome == "rejected" and not gated and not isinstance(source, AskNode)) or (
            edge.outcome == "error" and source is None
        ):
            fix = "Remove `outcome`; only a review, an ask, or a tool with `approval` or `confirm` can be rejected."
            yield Problem(at, f"{edge.source!r} never ends with the outcome {edge.outcome!r}.", fix)
        elif gated and edge.outcome != "ok" and edge.target in flow.plain_targets(edge.source):
            cause = f"{edge.target!r} is blocked unless {edge.source!r} is approved, so this edge has no effect."
            yield Problem(at, cause, "Lead it to a node of its own.", warning=True)


def _check_confirm(where: Where, version: Version, node: ToolNode) -> Iterator[Problem]:
    busy = version.app.limits.busy
    if node.repeats or where[1] not in (version.app.chat_target, busy and busy.chat):
        cause = f"Tool {node.tool!r} has `confirm`, and the customer cannot be asked from here."
        yield Problem(where, cause, "Call it once, in the flow that answers messages, or use a tool without `confirm`.")


def _check_ask(where: Where, version: Version, node: AskNode) -> Iterator[Problem]:
    if where[1] != version.app.chat_target:
        yield Problem(where, "Only the flow that answers messages can ask.", "Ask there, and pass the values on.")
    schema = version.schema_of(node.ask)
    fields = fields_of(schema)
    for name in node.questions:
        yield from unknown((*where, "questions", name), "field", name, fields)
    for name in node.choices:
        yield from unknown((*where, "choices", name), "field", name, fields)
    for name in schema.get("required", ()):
        field = fields.get(name, {})
        given = isinstance(node.with_, str) or name in (node.with_ or ())
        files = field.get("type") == "array" and field.get("items", {}).get("format") == "file"
        if field.get("type") in ("object", "array") and not files and not given:
            fix = "Use text, numbers, dates, choices and files, or pass it in `with`."
            yield Problem((*where, "ask"), f"No one can type {name!r}, which is of type {field['type']}.", fix)


def find_recursion(version: Version) -> Iterator[Problem]:
    """Every repetition has a bound, so no flow may run or start itself."""
    calls = {
        name: {
            n.flow if isinstance(n, FlowNode) else n.start
            for n in flow.nodes.values()
            if isinstance(n, FlowNode | StartNode)
        }
        | ({flow.finally_} if flow.finally_ else set())
        for name, flow in version.app.flows.items()
    }
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield Problem(("flows", cycle[0]), f"Flows call each other in a cycle: {' -> '.join(cycle)}.", "Use `loop:`.")
