"""The shape of what each node produces."""

from perdure.spec.check.memory import data_shape
from perdure.spec.check.shapes import ANY, Shape
from perdure.spec.memory import record_shape
from perdure.spec.nodes import (
    AskNode,
    ClassifyNode,
    FlowNode,
    GroupNode,
    Node,
    OutsideEvent,
    PipelineNode,
    RecallNode,
    RememberNode,
    ReplyNode,
    RetrieveNode,
    ReviewNode,
    RoleNode,
    ToolNode,
    WaitNode,
)
from perdure.spec.tools import PASSAGES_SCHEMA
from perdure.spec.version import Version

_TEXT = {"type": "string"}
_MAYBE_TEXT = {"type": ["string", "null"]}
_FLAG = {"type": "boolean"}

FAILED = Shape.of_fields({"error": {"properties": {"code": _TEXT, "message": _TEXT}, "additionalProperties": True}})


def output_shape(version: Version, node: Node, given: Shape = ANY) -> Shape:
    """Of one pass, if the node repeats. `given` is the shape of the node's `with`."""
    match node:
        case ClassifyNode():
            intent = {**_MAYBE_TEXT, "enum": [*version.intents_of(node.classify), None]}
            texts = Shape.of_fields({name: {"type": "array", "items": _TEXT} for name in node.requests})
            more = {"requests": texts, "verbatim": _FLAG} if node.requests else {}
            return Shape.of_fields({"intent": intent, "confidence": {"type": "number"}, **more})
        case RetrieveNode():
            return Shape.of_fields({"results": PASSAGES_SCHEMA, "best": _MAYBE_TEXT, "found": _FLAG})
        case RememberNode():
            return Shape(record_shape(data_shape(version, node.remember)))
        case RecallNode():
            records = {"type": "array", "items": record_shape(data_shape(version, node.recall))}
            return Shape.of_fields({"results": records, "found": _FLAG})
        case GroupNode() | PipelineNode():
            return Shape.of_fields({"content": ANY, "messages": {"type": "array"}, "stopped_by": _TEXT})
        case ToolNode():
            return Shape(version.tools[node.tool].returns)
        case FlowNode():
            output = version.app.flows[node.flow].output
            return Shape.of_fields(dict.fromkeys(output, ANY)) if isinstance(output, dict) else ANY
        case WaitNode(wait=OutsideEvent(schema_=schema)):
            return Shape(version.schema_of(schema)) if schema else ANY
        case WaitNode():
            return Shape.of_fields({})
        case AskNode():
            return Shape(version.schema_of(node.ask))
        case ReviewNode():
            # An edit may replace a literal value with any other.
            edited = {name: ANY if name in node.editable else given.field(name) for name in given.field_names()}
            values = Shape.of_fields(edited) if edited else given
            return Shape.of_fields({"approved": _FLAG, "values": values, "by": _MAYBE_TEXT, "comment": _MAYBE_TEXT})
        case RoleNode() if output := version.app.roles[node.role].output:
            return Shape(version.schema_of(output))
        case RoleNode() | ReplyNode():
            return Shape.of_fields({"content": _TEXT, "citations": {"type": "array"}})
    return Shape.of_fields(node.gives) if node.gives else ANY
