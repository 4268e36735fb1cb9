"""An app compiled to one immutable, content-addressed value."""

from collections.abc import Collection, Iterator
from functools import cached_property

from perdure.spec.app import OUT_OF_SCOPE, App
from perdure.spec.builtins import builtin_flows
from perdure.spec.errors import NotFound
from perdure.spec.flows import INPUT, ClassifyNode, Flow, FlowNode, Node, ReviewNode, RoleNode, SchemaRef, ToolNode
from perdure.spec.memory import CASE_SCHEMA, CASES, MemorySchema
from perdure.spec.scalars import Spec
from perdure.spec.steps import Plan, PlanNode
from perdure.spec.tools import ToolSpec, still_takes
from perdure.spec.values import Json, digest


class Version(Spec):
    app: App
    tools: dict[str, ToolSpec]
    # JSON Schemas of the Pydantic models that the app names.
    schemas: dict[str, Json] = {}
    # For each classifier, its intents and their examples.
    examples: dict[str, dict[str, list[str]]] = {}
    # For each classifier, the ids of corrections that it also learns from. Their texts stay erasable, in the store.
    lessons: dict[str, list[str]] = {}
    # The id that it had before a tenant's lessons were carried into it.
    base: str | None = None

    @cached_property
    def id(self) -> str:
        return digest(self)[:16]

    @cached_property
    def flows(self) -> dict[str, Flow]:
        """The app's flows; each role as a flow of one node; and as `flow.node`, one pass of a node that repeats."""
        flows = {name: _lone("answer", RoleNode(role=name), input=role.input) for name, role in self.app.roles.items()}
        for name, flow in self.app.flows.items():
            flows[name] = flow
            for key, node in flow.nodes.items():
                if isinstance(node, RoleNode | ToolNode) and node.repeats:
                    once = node.model_copy(update={"for_each": None, "loop": None, "with_": "{{ input }}"})
                    flows[f"{name}.{key}"] = _lone(key, once, **{"as": flow.as_})
        return flows | builtin_flows()

    def changed(self, **fields: object) -> "Version":
        """Without what was cached, which a plain copy would keep."""
        return Version(**{name: getattr(self, name) for name in Version.model_fields} | fields)

    def memory_schema(self, name: str) -> MemorySchema:
        if name != CASES and name not in self.app.memory:
            raise NotFound("memory schema", name)
        return self.app.memory.get(name, CASE_SCHEMA)

    def keeps_memory(self, before: "Version", name: str) -> bool:
        """Whether the records that `before` wrote under this name still fit."""
        old, new = before.app.memory[name], self.app.memory[name]
        return (old.scope, old.key) == (new.scope, new.key) and still_takes(
            before.schema_of(old.schema_), self.schema_of(new.schema_)
        )

    def called_by(self, flow: str, node: str) -> str | None:
        """The flow that a node runs and waits for."""
        found = self.flows[flow].nodes[node]
        return found.flow if isinstance(found, FlowNode) else f"{flow}.{node}" if found.repeats else None

    def within(self, flow: str, skip: Collection[str] = ()) -> Iterator[Node]:
        """A flow's nodes, except those in `skip`, and all the nodes of the flows that they run."""
        for name, node in self.flows[flow].nodes.items():
            if name not in skip:
                yield node
                if called := self.called_by(flow, name):
                    yield from self.within(called)

    def tools_of(self, flow: str, skip: Collection[str] = ()) -> set[str]:
        nodes = list(self.within(flow, skip))
        offered = (tool for node in nodes if isinstance(node, RoleNode) for tool in self.app.roles[node.role].tools)
        return {*offered, *(node.tool for node in nodes if isinstance(node, ToolNode))}

    def schema_of(self, ref: SchemaRef) -> Json:
        return self.schemas[ref] if isinstance(ref, str) else ref

    def intents_of(self, classifier: str) -> list[str]:
        return [intent for intent in self.examples[classifier] if intent != OUT_OF_SCOPE]

    def level_of(self, role: str | None) -> int:
        return self.app.roles[role].permission_level if role else 0

    def plan_id(self, flow: str) -> str:
        return f"{flow}@{self.id}"

    def plan(self, name: str, discreet: bool = False) -> Plan:
        """Activity types are never encrypted, so a `discreet` plan keeps intents out of them."""
        flow = self.flows[name]
        nodes = {node: self._plan_node(flow, node, self.called_by(name, node) is not None) for node in flow.ancestors}
        for planned in nodes.values() if discreet else ():
            planned.announces = False
        return Plan(self.plan_id(name), nodes, [edge.source for edge in flow.edges])

    def _plan_node(self, flow: Flow, name: str, delegates: bool) -> PlanNode:
        node = flow.nodes[name]
        tool = self.tools[node.tool] if isinstance(node, ToolNode) and not delegates else None
        gated = isinstance(node, ReviewNode) or bool(tool and tool.approval)
        plain = flow.plain_targets(name)
        streams = isinstance(node, RoleNode) and not delegates and self.app.roles[node.role].output is None
        return PlanNode(
            kind=FlowNode.activity if delegates else node.activity,
            label=f"repeat {node.label(name)}" if node.repeats else node.label(name),
            effectful=bool(tool and tool.effect != "read"),
            join_all=node.join == "all",
            incoming=[number for number, _ in flow.incoming[name]],
            guards=plain if gated else [],
            rivals=_rivals(flow, name, plain) if streams else None,
            announces=isinstance(node, ClassifyNode),
        )


def _lone(name: str, node: Node, **fields: object) -> Flow:
    edges = [{"from": INPUT, "to": name}]
    return Flow.model_validate({"nodes": {name: node}, "edges": edges, "output": f"{{{{ {name} }}}}", **fields})


def _rivals(flow: Flow, name: str, plain_targets: list[str]) -> list[str]:
    """Nodes that could replace or withhold this node's text after it succeeded, so that it is only a draft."""
    after_success = flow.reachable(plain_targets)
    only_after_failure = flow.reachable([name]) - after_success
    return [
        other
        for other, node in flow.nodes.items()
        if (flow.speaks(other) and other not in only_after_failure)
        or (isinstance(node, ReviewNode) and other in after_success)
    ]
