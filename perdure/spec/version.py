"""An app compiled to one immutable, content-addressed value."""

from functools import cached_property

from perdure.spec.app import OUT_OF_SCOPE, App
from perdure.spec.flows import INPUT, ClassifyNode, Flow, ReplyNode, ReviewNode, RoleNode, SchemaRef, ToolNode
from perdure.spec.scalars import Spec
from perdure.spec.steps import Plan, PlanNode
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest


class Version(Spec):
    app: App
    tools: dict[str, ToolSpec]
    # JSON Schemas of the Pydantic models that the app names.
    schemas: dict[str, Json] = {}
    # For each classifier, its intents and their examples.
    examples: dict[str, dict[str, list[str]]] = {}

    @cached_property
    def id(self) -> str:
        return digest(self)[:16]

    @cached_property
    def flows(self) -> dict[str, Flow]:
        """The app's flows, and each role as a flow of one node."""
        lone = {
            name: Flow.model_validate(
                {"input": role.input, "nodes": {"answer": {"role": name}}, "edges": [{"from": INPUT, "to": "answer"}]}
            )
            for name, role in self.app.roles.items()
        }
        return lone | self.app.flows

    def schema_of(self, ref: SchemaRef) -> Json:
        return self.schemas[ref] if isinstance(ref, str) else ref

    def intents_of(self, classifier: str) -> list[str]:
        return [intent for intent in self.examples[classifier] if intent != OUT_OF_SCOPE]

    def level_of(self, role: str | None) -> int:
        return self.app.roles[role].permission_level if role else 0

    def plan_id(self, flow: str) -> str:
        return f"{flow}@{self.id}"

    def plan(self, name: str) -> Plan:
        flow = self.flows[name]
        nodes = {node: self._plan_node(flow, node) for node in flow.ancestors}
        return Plan(self.plan_id(name), nodes, [edge.source for edge in flow.edges])

    def _plan_node(self, flow: Flow, name: str) -> PlanNode:
        node = flow.nodes[name]
        tool = self.tools[node.tool] if isinstance(node, ToolNode) else None
        gated = isinstance(node, ReviewNode) or bool(tool and tool.approval)
        plain = flow.plain_targets(name)
        streams = isinstance(node, RoleNode) and self.app.roles[node.role].output is None
        return PlanNode(
            kind=node.activity,
            label=node.label(name),
            effectful=bool(tool and tool.effect != "read"),
            join_all=node.join == "all",
            incoming=[number for number, _ in flow.incoming[name]],
            guards=plain if gated else [],
            rivals=_rivals(flow, name, plain) if streams else None,
            announces=isinstance(node, ClassifyNode),
        )


def _rivals(flow: Flow, name: str, plain_targets: list[str]) -> list[str]:
    """Nodes that could replace or withhold this node's text after it succeeded, so that it is only a draft."""
    after_success = flow.reachable(plain_targets)
    only_after_failure = flow.reachable([name]) - after_success
    return [
        other
        for other, node in flow.nodes.items()
        if (isinstance(node, RoleNode | ReplyNode) and other not in only_after_failure)
        or (isinstance(node, ReviewNode) and other in after_success)
    ]
