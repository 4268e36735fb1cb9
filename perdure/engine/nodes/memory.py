"""Memory within a run: the `remember` and `recall` nodes, the same for tools, and what a role recalls."""

from typing import Any

from perdure.engine.steps.context import RunContext, StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.memory.records import Origin, Recall, holder_of
from perdure.spec.data.results import ToolResult, success
from perdure.spec.errors import Fault, Forbidden, Invalid, NotFound
from perdure.spec.memory import CASES
from perdure.spec.nodes import RecallNode, RememberNode
from perdure.spec.templates.language import render, render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest, normalized
from perdure.store.memory import snapshots
from perdure.store.memory.memories import Holder
from perdure.tools.context import Denied, ToolError
from perdure.tools.loop import on_worker_loop


def _holder(ctx: RunContext, role: str | None, schema: str) -> Holder | None:
    if schema == CASES:
        raise NotFound("memory schema", schema)
    if (needed := ctx.version.memory_schema(schema).permission_level) > ctx.level_as(role):
        raise Forbidden("permission_denied", f"Memory {schema} needs permission level {needed}.")
    return holder_of(ctx.version, schema, ctx.run.tenant, ctx.run.owner, role)


def source_of(ctx: RunContext, kind: str, **more: object) -> Json:
    return {"kind": kind, "run_id": ctx.run.id, "conversation_id": ctx.run.origin, **more}


async def write_as(ctx: RunContext, role: str | None, schema: str, data: object, key: object, source: Json) -> Json:
    """`key` names the write within its run, so that a second attempt changes nothing."""
    run = ctx.run
    memory = ctx.services.memory
    if (holder := _holder(ctx, role, schema)) is None:
        scope = ctx.version.memory_schema(schema).scope
        raise Forbidden(f"no_{scope}", f"Memory {schema} belongs to a {scope}, and this work has none.")
    origin = Origin(digest(run.id, key), run.tenant, run.owner, source)
    return (await memory.write(holder, memory.draft(ctx.version, origin, holder.id, schema, data))).public()


async def _recall(ctx: RunContext, holder: Holder | None, schema: str, query: str, **narrowing: Any) -> list[Json]:
    if holder is None:
        return []
    pinned = ctx.run.notes.get("snapshot")
    snapshot = await ctx.services.db.read(snapshots.find, pinned) if pinned else None
    since: Json = (
        {"snapshot": snapshot, "conversation": ctx.run.origin} if snapshot and snapshot.holder == holder else {}
    )
    return await ctx.services.memory.recall(ctx.version, Recall(holder, schema, query, **narrowing, **since))


def case_holder(ctx: RunContext, role: str) -> Holder | None:
    """A case holds what one user said, so it is shared only if the app says so, or if the work was no user's."""
    run = ctx.run
    cases = ctx.version.app.roles[role].cases
    if cases == "tenant" or (cases and run.owner is None and run.origin is None):
        return Holder(run.tenant, "tenant")
    return Holder(run.tenant, "user", run.owner) if cases and run.owner else None


async def recalled_for(ctx: RunContext, role: str, asked: str) -> tuple[dict[str, list[Json]], list[Json]]:
    """The data of the role's records, by schema, and its corrected cases."""
    memory = {}
    for schema in ctx.version.app.roles[role].memory:
        allowed = ctx.version.memory_schema(schema).permission_level <= ctx.level_as(role)
        found = await _recall(ctx, _holder(ctx, role, schema) if allowed else None, schema, asked, scored=False)
        memory[schema] = [record["data"] for record in found]
    # A case holds what the role was given and gave, at its own level.
    holder = case_holder(ctx, role) if ctx.version.level_of(role) <= ctx.run.requester.level else None
    cases = await _recall(ctx, holder, CASES, asked, filter={"role": role}, scored=False)
    return memory, [{name: case["data"][name] for name in ("input", "wrong", "right", "comment")} for case in cases]


@handles(RememberNode)
async def remember(ctx: StepContext, node: RememberNode) -> Record:
    data = normalized(await ctx.given(node))
    source = source_of(ctx, "flow", node=ctx.step.node)
    # A retry of the run may reach this node with other data.
    record = await write_as(ctx, ctx.flow.role_of(node), node.remember, data, (ctx.step.key, data), source)
    return await ctx.end(record, "remembered")


@handles(RecallNode)
async def recall(ctx: StepContext, node: RecallNode) -> Record:
    scope = await ctx.inputs()
    query = render_text(node.query, scope)
    holder = _holder(ctx, ctx.flow.role_of(node), node.recall)

    async def attempt() -> Record:
        results = await _recall(ctx, holder, node.recall, query, filter=render(node.filter, scope), top_k=node.top_k)
        record = await ctx.end({"results": results, "found": bool(results)}, f"{len(results)} recalled")
        record.trace = {"recall": [node.recall, query]}
        return record

    return await within_limits(ctx, attempt, retries=1)


async def remember_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    source = source_of(ctx, "model", role=role)
    return success({"id": (await write_as(ctx, role, spec.target, arguments, ctx.step.key, source))["id"]})


class StepMemory:
    """`ToolContext.memory`."""

    def __init__(self, ctx: StepContext, role: str | None, tool: str) -> None:
        self._ctx = ctx
        self._role = role
        self._tool = tool

    @on_worker_loop
    async def write(self, schema: str, data: Any) -> Json:
        ctx = self._ctx
        data = normalized(data)
        try:
            source = source_of(ctx, "tool", tool=self._tool)
            return await write_as(ctx, self._role, schema, data, (ctx.step.key, data), source)
        except (Invalid, Forbidden, NotFound) as fault:
            raise _for_tools(fault) from None

    @on_worker_loop
    async def search(
        self, schema: str, query: str = "", filter: Json | None = None, top_k: int | None = None
    ) -> list[Json]:
        try:
            holder = _holder(self._ctx, self._role, schema)
            return await _recall(self._ctx, holder, schema, query, filter=normalized(filter or {}), top_k=top_k)
        except (Invalid, Forbidden, NotFound) as fault:
            raise _for_tools(fault) from None


def _for_tools(fault: Fault) -> ToolError:
    return (Denied if isinstance(fault, Forbidden) else ToolError)(fault.code, fault.message)
