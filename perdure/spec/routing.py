"""Which edges fire when a node ends."""

from collections.abc import Mapping
from typing import Any

from perdure.spec.data.steps import Outcome
from perdure.spec.errors import Fault, Invalid
from perdure.spec.flows import Edge, Flow
from perdure.spec.schemas import validate
from perdure.spec.templates.language import condition_source, holds, names_in
from perdure.spec.values import Json


def contract_schema(edge: Edge) -> Json:
    return {"type": "object", "properties": edge.contract, "required": list(edge.contract)}


def names_on_edges(flow: Flow, source: str) -> frozenset[str]:
    return names_in([condition_source(edge.when) for _, edge in flow.outgoing[source] if edge.when])


def fire(flow: Flow, source: str, outcome: Outcome, scope: Mapping[str, Any]) -> list[int]:
    """The numbers of the edges that fire. `scope` holds the source's own output under its name."""
    fired = []
    for number, edge in flow.outgoing[source]:
        if edge.outcome != outcome or (edge.when and not holds(edge.when, scope)):
            continue
        if edge.contract:
            try:
                validate(contract_schema(edge), scope[source])
            except Invalid as error:
                message = f"The edge from {source} to {edge.target} has a contract that was broken: {error.message}"
                raise Fault("contract_violation", message, **error.details) from None
        fired.append(number)
    return fired
