"""The tools and flows that Perdure adds to an app."""

from collections.abc import Iterator, Mapping

from perdure.spec.app import App
from perdure.spec.flows import AdoptNode, Edge, Flow, ReviewNode
from perdure.spec.tools import SEARCH_KNOWLEDGE, ToolSpec
from perdure.spec.values import Json

PROPOSALS = "proposals"
# An app's own names hold no spaces.
NEW_EXAMPLES, NEW_THRESHOLD = "proposed examples", "proposed threshold"


def _proposal(editable: dict[str, Json]) -> Flow:
    review = ReviewNode.model_validate({"review": PROPOSALS, "with": "{{ input }}", "editable": editable})
    edges = [
        {"from": "input", "to": "review"},
        {"from": "review", "to": "adopt"},
        {"from": "review", "to": "drop", "outcome": "rejected"},
    ]
    nodes: Json = {"review": review, "adopt": AdoptNode(approved=True), "drop": AdoptNode(approved=False)}
    return Flow.model_construct(
        nodes=nodes,
        edges=[Edge.model_validate(edge) for edge in edges],
        output="{{ adopt }}",
    )


def builtin_flows() -> dict[str, Flow]:
    return {NEW_EXAMPLES: _proposal({}), NEW_THRESHOLD: _proposal({"value": {"type": "number"}})}


def builtin_tools(app: App, schemas: Mapping[str, Json]) -> dict[str, ToolSpec]:
    return {tool.name: tool for tool in (SEARCH_KNOWLEDGE, *_memory_tools(app, schemas))}


def _memory_tools(app: App, schemas: Mapping[str, Json]) -> Iterator[ToolSpec]:
    """In order of version, so that the newest takes the name."""
    for name in sorted(app.memory, key=lambda name: int(name.rpartition("_v")[2])):
        memory, subject = app.memory[name], name.rpartition("_v")[0]
        yield ToolSpec(
            name=f"remember_{subject}",
            description=f"Remember one {subject.replace('_', ' ')} for later. {memory.description}".strip(),
            parameters=schemas.get(memory.schema_, {}) if isinstance(memory.schema_, str) else memory.schema_,
            effect="idempotent",
            min_permission=memory.permission_level,
            builtin="remember",
            target=name,
        )
