"""What a reader may see of work that was done at a higher permission level."""

from typing import Any

from perdure.spec.flows import ActingNode, FlowNode, RoleNode
from perdure.spec.version import Version


def _own_role(version: Version, flow: str, name: str) -> str | None:
    node = version.flows[flow].nodes[name]
    if isinstance(node, RoleNode):
        return node.role
    return version.flows[flow].role_of(node) if isinstance(node, ActingNode) else None


def roles_behind(version: Version, flow: str, name: str) -> set[str]:
    """A node with no role of its own, such as a review, shows the data of the nodes before it and within it."""
    definition = version.flows[flow]
    if role := _own_role(version, flow, name):
        return {role}
    roles = {role for other in definition.ancestors[name] if (role := _own_role(version, flow, other))}
    for node in (definition.nodes[other] for other in (name, *definition.ancestors[name])):
        roles |= roles_within(version, node.flow) if isinstance(node, FlowNode) else set()
    return roles


def roles_within(version: Version, flow: str) -> set[str]:
    nodes = version.flows[flow].nodes
    own = {role for name in nodes if (role := _own_role(version, flow, name))}
    return own.union(*(roles_within(version, node.flow) for node in nodes.values() if isinstance(node, FlowNode)))


def granted(version: Version, roles: set[str], level: int) -> set[str] | None:
    """The fields that every higher role among these grants to this level. None if no role is higher."""
    higher = [version.app.roles[role] for role in roles if version.level_of(role) > level]
    fields = [{name for name, least in role.grants.items() if level >= least} for role in higher]
    return set.intersection(*fields) if fields else None


def only(value: Any, fields: set[str]) -> Any:
    if isinstance(value, list):
        return [only(item, fields) for item in value] if fields else None
    return ({name: item for name, item in value.items() if name in fields} or None) if isinstance(value, dict) else None
