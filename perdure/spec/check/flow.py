"""Checks of the values that pass along a flow."""

from difflib import get_close_matches

from perdure.spec.app import ROLE_NAMES, Role
from perdure.spec.check import graph
from perdure.spec.check.expressions import CLOCK, Expressions, ambient
from perdure.spec.check.memory import data_shape
from perdure.spec.check.outputs import FAILED, output_shape
from perdure.spec.check.problems import Problem, Where, bad_schema, unknown
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.data.messages import TURN_INPUT_SCHEMA
from perdure.spec.errors import Fault, suggest
from perdure.spec.flows import INPUT, Edge
from perdure.spec.nodes import (
    AskNode,
    ClassifyNode,
    FedNode,
    FlowNode,
    GroupNode,
    HandoverNode,
    RememberNode,
    RepeatableNode,
    ReplyNode,
    ReviewNode,
    RoleNode,
    StartNode,
    ToolNode,
)
from perdure.spec.templates.language import holds, names_in
from perdure.spec.version import Version


class FlowCheck:
    def __init__(self, version: Version, name: str) -> None:
        self._version = version
        self._flow = version.app.flows[name]
        self._where: Where = ("flows", name)
        self._is_chat = version.app.chat_target == name
        self._found: list[Problem] = []
        self._outputs: dict[str, Shape] = {}

    def problems(self) -> list[Problem]:
        """Each stage runs only on what the stages before it found sound, so that one slip gives one error."""
        flow = self._flow
        where = self._where
        version = self._version
        names = list(graph.check_names(where, version, flow))
        if ends := list(graph.check_edge_ends(where, flow)):
            return names + ends
        cycle = graph.find_cycle(where, flow)
        self._found += [*names, *graph.check_paths(where, flow), *([cycle] if cycle else [])]
        if not names:
            self._found += graph.check_rules(where, version, flow)
            if not cycle and self._definitions_are_sound():
                self._check_values()
        return list(dict.fromkeys(self._found))

    def _definitions_are_sound(self) -> bool:
        nodes = self._flow.nodes.values()
        version = self._version
        roles = [version.app.roles[node.role] for node in nodes if isinstance(node, RoleNode)]
        return all(node.classify in version.examples for node in nodes if isinstance(node, ClassifyNode)) and not any(
            any(bad_schema((), ref, version)) for role in roles for ref in (role.input, role.output)
        )

    def _check_values(self) -> None:
        flow = self._flow
        declared = Shape(self._version.schema_of(flow.input)) if flow.input else ANY
        self._outputs[INPUT] = Shape(TURN_INPUT_SCHEMA) if self._is_chat else declared
        for name in flow.ancestors:
            self._check_node((*self._where, "nodes", name), name)
        for number, edge in enumerate(flow.edges):
            self._check_edge((*self._where, "edges", number), edge)
        self._expressions(set(flow.nodes)).value((*self._where, "output"), flow.output)
        if self._is_chat and not any(
            isinstance(node, RoleNode | ReplyNode | AskNode | StartNode | HandoverNode) for node in flow.nodes.values()
        ):
            cause = "This flow answers messages, but none of its nodes can reply."
            self._found.append(Problem(self._where, cause, "Add a `role` or `reply` node."))

    def _expressions(self, visible: set[str], **exact: Shape) -> Expressions:
        def shape(name: str) -> Shape:
            survives = any(edge.outcome == "error" for _, edge in self._flow.outgoing[name])
            return Shape.either([self._outputs[name], FAILED]) if survives else self._outputs[name]

        def explain(name: str) -> tuple[str, str] | None:
            if name not in self._flow.nodes:
                return None
            return f"Node {name!r} is not upstream of here, so it may not have run.", f"Add an edge from {name!r}."

        scope = CLOCK | {name: shape(name) for name in (INPUT, *visible)} | ambient(self._version.app) | exact
        return Expressions(scope, self._found.append, explain)

    def _check_node(self, where: Where, name: str) -> None:
        node = self._flow.nodes[name]
        visible = self._flow.ancestors[name]
        templates = node.templates()
        items = self._expressions(visible).value((*where, "for_each"), templates.pop("for_each", None))
        if items.clashes(Shape.of_type("array")):
            cause = f"Type mismatch: `for_each` takes a list, but is given type {items}."
            self._found.append(Problem((*where, "for_each"), cause, 'Write it as "{{ order.items }}".'))
        loop = node.loop if isinstance(node, RepeatableNode) else None
        own = {"previous": ANY} if loop else {"item": items.item()}
        own = {"index": Shape.of_type("integer"), **own} if node.repeats else {}
        expressions = self._expressions(visible, **own)
        shapes = {key: expressions.value((*where, key), value) for key, value in templates.items()}
        given = ANY
        if isinstance(node, FedNode):
            given = Shape.of_fields({}) if node.with_ is None else shapes["with"]
            self._check_given((*where, "with"), node, given)
        output = output_shape(self._version, node, given)
        self._outputs[name] = Shape({"type": "array", "items": output}) if node.repeats and not loop else output
        if loop and loop.until:
            self._expressions(visible, result=output).condition((*where, "loop", "until"), loop.until)
        if isinstance(node, GroupNode) and node.until:
            said = {"last": Shape.of_fields({"role": ANY, "content": ANY}), "messages": Shape.of_type("array")}
            self._expressions(visible, **said).condition((*where, "until"), node.until)
        if isinstance(node, ClassifyNode):
            for intent in node.requests:
                self._found += unknown((*where, "requests"), "intent", intent, self._version.intents_of(node.classify))
            self._check_routes(where, name, node)
        if isinstance(node, AskNode):
            self._expressions(visible, values=output).value((*where, "questions"), node.questions)
            self._check_choices(where, node, shapes["choices"])

    def _check_choices(self, where: Where, node: AskNode, shapes: Shape) -> None:
        for field, choices in node.choices.items():
            at = (*where, "choices", field)
            items = (shapes.field(field) or ANY).field("from") or ANY
            if items.clashes(Shape.of_type("array")):
                cause = f"Type mismatch: `from` takes a list, but is given type {items}."
                self._found.append(Problem((*at, "from"), cause, 'Write it as "{{ orders }}".'))
                continue
            for key in filter(None, (choices.value, *choices.names)):
                if items.item().field(key) is None:
                    fix = suggest(key, items.item().field_names())
                    self._found.append(Problem(at, f"These items have no field {key!r}.", fix))

    def _check_given(self, where: Where, node: FedNode, given: Shape) -> None:
        if given.clashes(Shape.of_type("object")):
            cause = f"Type mismatch: `with` must give named values, but is of type {given}."
            self._found.append(Problem(where, cause, 'Write it as {name: "{{ ... }}"}.'))
            return
        match node:
            case ToolNode():
                self._check_fit(where, given, Shape(self._version.tools[node.tool].parameters), f"Tool {node.tool!r}")
            case ReviewNode() if given.field_names() or node.with_ is None:
                for field in node.editable:
                    self._found += unknown((*where[:-1], "editable"), "value", field, given.field_names())
            case FlowNode(flow=name) | StartNode(start=name):
                ref = self._version.app.flows[name].input
                if ref and not any(bad_schema((), ref, self._version)):
                    self._check_fit(where, given, Shape(self._version.schema_of(ref)), f"Flow {name!r}")
            case RememberNode():
                self._check_fit(where, given, data_shape(self._version, node.remember), f"Memory {node.remember!r}")
            case RoleNode():
                self._check_role(where, node, given)

    def _check_role(self, where: Where, node: RoleNode, given: Shape) -> None:
        role = self._version.app.roles[node.role]
        if node.with_ is None and not node.repeats:
            given = (ANY if role.input else given) if self._is_chat else self._outputs[INPUT]
        if role.input:
            self._check_fit(where, given, Shape(self._version.schema_of(role.input)), f"Role {node.role!r}")
            return
        try:
            needed = names_in(role.instructions) - set(ROLE_NAMES)
        except Fault:
            return  # Reported with the role.
        for name in sorted(needed):
            if given.field(name) is None and get_close_matches(name, ROLE_NAMES, cutoff=0.85):
                self._found.append(_misspelt_in_prompt(node.role, role, name))
            elif given.field(name) is None:
                cause = f"The instructions of role {node.role!r} use {name!r}, which this node does not pass."
                self._found.append(Problem(where, cause, f"Add {name!r} to `with`."))

    def _check_fit(self, where: Where, given: Shape, wanted: Shape, taker: str) -> None:
        for name in wanted.required():
            if given.field(name) is None:
                self._found.append(Problem(where, f"{taker} needs {name!r}.", f"Add {name!r} to `with`."))
        for name in given.field_names():
            value = given.field(name) or ANY
            slot = wanted.field(name)
            if slot is None:
                if any(option.schema.get("additionalProperties") is False for option in wanted.options()):
                    fix = suggest(name, wanted.field_names())
                    self._found.append(Problem((*where, name), f"{taker} takes no {name!r}.", fix))
            elif value.clashes(slot):
                cause = f"Type mismatch: {taker} takes {name!r} of type {slot}, but is given type {value}."
                self._found.append(Problem((*where, name), cause, "Pass another field, or convert it with a filter."))

    def _check_edge(self, where: Where, edge: Edge) -> None:
        source = {"ok": self._outputs[edge.source], "error": FAILED, "rejected": ANY}[edge.outcome]
        if edge.when:
            visible = self._flow.ancestors.get(edge.source, set())
            self._expressions(visible, **{edge.source: source}).condition((*where, "when"), edge.when)
        for name, schema in edge.contract.items():
            at = (*where, "contract", name)
            produced = source.field(name)
            if produced is None:
                cause = f"{edge.source} cannot produce a field {name!r}."
                self._found.append(Problem(at, cause, suggest(name, source.field_names())))
            elif produced.clashes(wanted := Shape(schema)):
                cause = f"Type mismatch: the contract wants {wanted}, but {edge.source}.{name} is of type {produced}."
                self._found.append(Problem(at, cause, "Change the contract, or what the node returns."))

    def _check_routes(self, where: Where, name: str, node: ClassifyNode) -> None:
        edges = [edge for _, edge in self._flow.outgoing[name] if edge.outcome == "ok"]

        def may_fire(edge: Edge, intent: str | None) -> bool:
            scopes = [{name: {"intent": intent, "confidence": step / 20}} for step in range(20, -1, -1)]
            try:
                return edge.when is None or any(holds(edge.when, scope) for scope in scopes)
            except Fault:
                return True  # It depends on more than the intent.

        for intent in (*self._version.intents_of(node.classify), None) if edges else ():
            if not any(may_fire(edge, intent) for edge in edges):
                subject, test = (f"Intent {intent!r}", f'== "{intent}"') if intent else ("Out-of-scope text", "is none")
                fix = f"Add an edge from {name!r} with `when: {name}.intent {test}`."
                self._found.append(Problem(where, f"{subject} has no route.", fix, warning=intent is None))


def _misspelt_in_prompt(role_name: str, role: Role, name: str) -> Problem:
    where = ("roles", role_name, "instructions_file" if role.instructions_file else "instructions")
    line = role.instructions.partition(name)[0].count("\n") + 1
    return Problem(where, f"Unknown name {name!r}.", suggest(name, ROLE_NAMES), line=line)
