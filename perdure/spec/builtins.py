"""The tools and flows that Perdure adds to an app."""

from collections.abc import Iterator, Mapping
from typing import Any

from perdure.spec.abilities import MESSAGE_TYPE, SKILL_NAME
from perdure.spec.app import App, Role
from perdure.spec.flows import Edge, Flow
from perdure.spec.handover import HANDOVER_FLOW
from perdure.spec.nodes import AdoptNode, AwaitPersonNode, ReplyNode, ReviewNode, SchemaRef
from perdure.spec.schemas import object_of
from perdure.spec.tools import SEARCH_KNOWLEDGE, ToolSpec
from perdure.spec.values import Json

PROPOSALS = "proposals"
# An app's own names hold no spaces.
NEW_EXAMPLES = "proposed examples"
NEW_THRESHOLD = "proposed threshold"
NEW_SKILL = "proposed skill"


def _text(description: str, longest: int = 100_000, **more: object) -> Json:
    return {"type": "string", "description": description, "minLength": 1, "maxLength": longest, **more}


def _tool(name: str, description: str, parameters: Json, **more: Any) -> ToolSpec:
    """What one changes is committed with its step, so it is safe to run again."""
    return ToolSpec(
        name=name, description=description, parameters=parameters, **{"builtin": name, "effect": "idempotent"} | more
    )


_SKILL = {
    "name": _text("Lower-case words joined by hyphens.", 64, pattern=SKILL_NAME),
    "description": _text("What it does, and when to use it.", 1024),
    "instructions": _text("The steps, in Markdown, with no personal data.", 50_000),
}
_PATH = {"path": _text("The file's path within the workspace.", 500)}
PLAN_STEPS: Json = {"type": "array", "items": _text("One step.", 1000), "minItems": 1, "maxItems": 30}

_WORKSPACE = (
    _tool("workspace_list", "List the files of this conversation's workspace.", object_of({}), effect="read"),
    _tool(
        "workspace_read",
        "Read a part of a file in the workspace as text. It may also be a PDF, a Word file, slides or a workbook.",
        object_of(_PATH, start={"type": "integer", "minimum": 0, "description": "The character to begin at."}),
        effect="read",
        timeout=150,
    ),
    _tool("workspace_write", "Save a text file in the workspace.", object_of(_PATH | {"text": {"type": "string"}})),
    _tool("workspace_link", "Make a link by which the user can download a file.", object_of(_PATH), effect="read"),
)
_RUN_PYTHON = _tool(
    "run_python",
    "Run a Python script in the workspace's folder, with pandas, openpyxl and calamine. "
    "There is no network, and no subprocess. Print what you need to see. Only files are kept.",
    object_of({"code": _text("The whole script.")}),
    timeout=3600,
)
_PLAN = (
    _tool(
        "propose_plan",
        "Put a plan to a person. Until it is approved, you may only read.",
        object_of({"steps": PLAN_STEPS}),
    ),
    _tool(
        "update_plan",
        "Report on a step of the approved plan.",
        object_of(
            {"step": {"type": "integer", "minimum": 1}, "status": {"enum": ["started", "done", "skipped", "failed"]}}
        ),
    ),
)
_LOAD_SKILL = _tool(
    "load_skill",
    "Read a skill's instructions, or one of the files that they name.",
    object_of({"name": _text("The skill.", 64)}, file=_text("A path within the skill.", 500)),
    effect="read",
)
_PROPOSE_SKILL = _tool(
    "propose_skill", "Propose a reusable skill from this work, for a person to review.", object_of(_SKILL)
)
_PUBLISH = _tool(
    "publish_message",
    "Send a message to whichever roles and flows subscribe to its type.",
    object_of({"type": _text("Its type.", 100, pattern=MESSAGE_TYPE), "data": {"type": "object"}}),
)


REQUEST_HUMAN = _tool(
    "request_human",
    "Ask for a person to join this conversation. Use it when the user wants one, or when you cannot help.",
    object_of({"summary": _text("What the user needs, and what has been tried.", 4000)}),
)


# Offered only in a turn that began while an earlier one waited.
WITHDRAW = _tool(
    "withdraw_pending_request",
    "Withdraw a request of the user's that is waiting for a person. Use it only when the user clearly asks for that.",
    object_of({"turn": {"type": "integer", "description": "The number of the turn that waits."}}),
)


def _schema(ref: SchemaRef, schemas: Mapping[str, Json]) -> Json:
    return schemas.get(ref, {}) if isinstance(ref, str) else ref


def abilities_of(app: App, role: Role, schemas: Mapping[str, Json]) -> Iterator[ToolSpec]:
    """The tools that a role's own settings switch on."""
    for name in filter(app.roles.__contains__, role.delegates):
        other = app.roles[name]
        task = object_of({"task": _text("All that it needs to know, and what you want of it.")})
        about = f"Give a task to {name}, and get its answer. {other.description}".strip()
        yield _tool(f"ask_{name}", about, _schema(other.input or task, schemas), builtin="delegate", target=name)
    for name in filter(app.roles.__contains__, role.handoffs):
        about = f"Hand the conversation over to {name}. {app.roles[name].description}".strip()
        yield _tool(
            f"transfer_to_{name}",
            about,
            object_of({"reason": _text("What it should know.", 2000)}),
            builtin="handoff",
            target=name,
        )
    yield from _WORKSPACE if role.workspace or role.sandbox else ()
    yield from _PLAN if role.plan else ()
    switched = ((_RUN_PYTHON, role.sandbox), (_LOAD_SKILL, role.skills), (_PROPOSE_SKILL, role.proposes_skills))
    yield from (tool for tool, on in (*switched, (_PUBLISH, role.publishes)) if on)


def builtin_tools(app: App, schemas: Mapping[str, Json]) -> dict[str, ToolSpec]:
    abilities = (tool for role in app.roles.values() for tool in abilities_of(app, role, schemas))
    return {tool.name: tool for tool in (SEARCH_KNOWLEDGE, WITHDRAW, *_memory_tools(app, schemas), *abilities)}


def _memory_tools(app: App, schemas: Mapping[str, Json]) -> Iterator[ToolSpec]:
    """In order of version, so that the newest takes the name."""
    for name in sorted(app.memory, key=lambda name: int(name.rpartition("_v")[2])):
        memory = app.memory[name]
        subject = name.rpartition("_v")[0]
        about = f"Remember one {subject.replace('_', ' ')} for later. {memory.description}".strip()
        own: Json = {"builtin": "remember", "target": name, "min_permission": memory.permission_level}
        yield _tool(f"remember_{subject}", about, _schema(memory.schema_, schemas), **own)


def _proposal(editable: dict[str, Json]) -> Flow:
    review = ReviewNode.model_validate({"review": PROPOSALS, "with": "{{ input }}", "editable": editable})
    edges = [
        {"from": "input", "to": "review"},
        {"from": "review", "to": "adopt"},
        {"from": "review", "to": "drop", "outcome": "rejected"},
    ]
    nodes: Json = {"review": review, "adopt": AdoptNode(approved=True), "drop": AdoptNode(approved=False)}
    return Flow.model_construct(nodes=nodes, edges=[Edge.model_validate(edge) for edge in edges], output="{{ adopt }}")


def _handover() -> Flow:
    edges = [{"from": "input", "to": "person"}, {"from": "person", "to": "fallback", "outcome": "rejected"}]
    nodes: Json = {"person": AwaitPersonNode(), "fallback": ReplyNode(reply="{{ input.fallback }}")}
    return Flow.model_construct(nodes=nodes, edges=[Edge.model_validate(edge) for edge in edges], output="{{ person }}")


PROPOSAL_FLOWS = (NEW_EXAMPLES, NEW_THRESHOLD, NEW_SKILL)


def builtin_flows() -> dict[str, Flow]:
    proposals = map(_proposal, ({}, {"value": {"type": "number"}}, _SKILL))
    return dict(zip(PROPOSAL_FLOWS, proposals, strict=True)) | {HANDOVER_FLOW: _handover()}
