"""Checks of how roles work together, and of their abilities."""

from collections.abc import Iterator

from perdure.spec.abilities import matches
from perdure.spec.check.problems import Problem, Where, missing_deadline, unknown
from perdure.spec.nodes import AskNode, GroupNode, PipelineNode, PublishNode
from perdure.spec.version import Version


def check_abilities(where: Where, version: Version, name: str) -> Iterator[Problem]:
    roles = version.app.roles
    role = roles[name]
    for at, other in enumerate(role.delegates):
        yield from unknown((*where, "delegates", at), "role", other, roles)
        needs = (
            [version.tools[tool].min_permission for tool in roles[other].tools if tool in version.tools]
            if other in roles
            else []
        )
        if max(needs, default=0) > role.permission_level:
            cause = (
                f"A delegate works at no more than its caller's level, so {other!r} will be denied some of its tools."
            )
            yield Problem((*where, "delegates", at), cause, f"Raise the level of {name!r}, or hand off.", warning=True)
    for at, other in enumerate(role.handoffs):
        yield from unknown((*where, "handoffs", at), "role", other, roles.keys() - {name})
        if other in roles and (roles[other].input, roles[other].output) != (role.input, role.output):
            cause = f"{other!r} would answer in the place of {name!r}, but has another `input` or `output`."
            yield Problem((*where, "handoffs", at), cause, "Give them the same, or make it a delegate.")
    for at, middleware in enumerate(role.middleware):
        yield from unknown((*where, "middleware", at), "middleware", middleware, version.middleware)
    for at, skill in enumerate(role.skills if isinstance(role.skills, list) else ()):
        yield from unknown((*where, "skills", at), "skill", skill, version.skills)
    for at, tool in enumerate(role.tools):
        if tool in version.tools and version.tools[tool].builtin not in (None, "search", "remember", "request_human"):
            yield Problem((*where, "tools", at), f"{tool!r} comes with an ability.", "Switch that on instead.")
    if role.plan:
        yield from missing_deadline((*where, "plan"), role.plan)


def check_team_node(where: Where, version: Version, node: GroupNode | PipelineNode) -> Iterator[Problem]:
    roles = version.app.roles
    for name in node.members:
        yield from unknown((*where, node.kind), "role", name, roles)
        if isinstance(node, GroupNode) and name in roles and roles[name].input:
            yield Problem(where, f"Role {name!r} has an `input`, which a group's talk would not fit.", "Remove it.")


def check_publish(where: Where, version: Version, node: PublishNode) -> Iterator[Problem]:
    if "{" not in node.publish and not version.subscribers(node.publish):
        cause = f"Nothing subscribes to {node.publish!r}, so it will be a dead letter."
        yield Problem(where, cause, f"Add `subscribes: [{node.publish}]` to a role or a flow.", warning=True)


def check_subscribers(version: Version) -> Iterator[Problem]:
    for name, flow in version.app.flows.items():
        if flow.subscribes and any(isinstance(node, AskNode) for node in flow.nodes.values()):
            yield Problem(("flows", name, "subscribes"), "A flow that asks runs only in a conversation.", "Split it.")
    for name, role in version.app.roles.items():
        if name in version.app.flows and version.is_called(name):
            yield Problem(("roles", name), f"A flow is also named {name!r}, and would get its messages.", "Rename one.")
        for type in role.publishes:
            if "*" not in type and not any(matches(other.subscribes, type) for other in version.flows.values()):
                yield Problem(
                    ("roles", name, "publishes"), f"Nothing subscribes to {type!r}.", "Add `subscribes:`.", True
                )
