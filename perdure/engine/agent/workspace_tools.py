"""A run's workspace: the built-in tools, the sandbox, and `ToolContext.workspace`."""

import asyncio
import logging

from perdure import plugins
from perdure.engine.steps.context import RunContext, StepContext
from perdure.engine.workspace import Workspace, link_to
from perdure.formats.documents import is_binary_document
from perdure.formats.text import decode_text
from perdure.rag.ingest.processes import CORES
from perdure.sandbox import Sandbox, SandboxJob
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.errors import Fault
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json
from perdure.store.database import StoreDown
from perdure.store.storage import workspaces
from perdure.tools.context import ToolError
from perdure.tools.loop import on_worker_loop

log = logging.getLogger(__name__)

PART_CHARACTERS = 10_000
OUTPUT_BYTES = 20_000


async def workspace_of(ctx: RunContext) -> Workspace:
    return Workspace(ctx.services, await ctx.services.db.read(workspaces.home_of, ctx.run))


async def workspace_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    workspace = await workspace_of(ctx)
    if spec.builtin == "workspace_list":
        return success([{"path": path, "bytes": file.size} for path, file in (await workspace.files()).items()])
    if spec.builtin == "workspace_write":
        ctx.also.append(await workspace.prepare({arguments["path"]: arguments["text"].encode()}))
        return success(None)
    file = await workspace.find(arguments["path"])
    if spec.builtin == "workspace_link":
        return success({"url": link_to(ctx.services, file)})
    if is_binary_document(file.name):
        text = (await ctx.services.file_texts.of(file)).text
    else:
        text = await asyncio.to_thread(decode_text, await ctx.services.files.read(file))
    start = int(arguments.get("start", 0))
    end = min(start + PART_CHARACTERS, len(text))
    cut = {"cut": f"Only characters {start} to {end} of {len(text)} are shown."} if start or end < len(text) else {}
    return success({**cut, "text": text[start:end]})


def _sandbox(name: str | None) -> Sandbox:
    from perdure.sandbox.bubblewrap import Bubblewrap

    return plugins.require("sandboxes", name) if name else Bubblewrap()


async def run_python(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    """Its files are committed with the step, so an attempt that dies leaves nothing half done."""
    services = ctx.services
    limits = ctx.version.app.roles[str(role)].sandbox
    workspace = await workspace_of(ctx)
    assert limits is not None
    skills = {
        f"{name}/{path}": text.encode()
        for name, s in ctx.version.skills_of(str(role)).items()
        for path, text in s.files.items()
    }
    async with services.caps.held("sandbox", CORES, ctx.run.tenant):
        before = await workspace.contents()
        job = SandboxJob(
            arguments["code"], before, skills, limits.timeout, limits.memory_mb << 20, workspace.quota, OUTPUT_BYTES
        )
        try:
            result = await _sandbox(services.settings.sandbox).run(job)
        except ToolError as error:
            return failure(error.code, error.message)
        except Fault:
            raise
        except Exception as error:
            log.exception("The sandbox failed")
            return failure(
                "sandbox_failed", f"The sandbox raised {type(error).__name__}; the worker's log has the details."
            )
    cut = f"Only the first {len(result.output):,} of {result.printed:,} bytes of output are shown."
    told: Json = {"cut": cut} if result.printed > len(result.output) else {}
    told["output"] = result.output.decode(errors="replace")
    if result.error:
        return {
            "status": "error",
            "error": Fault("code_failed", f"{result.error} No file was changed.", **told).as_dict(),
        }
    changes = {
        path: result.files.get(path) for path in before | result.files if before.get(path) != result.files.get(path)
    }
    ctx.also.append(await workspace.prepare(changes))
    return success(
        told
        | {"saved": [p for p in changes if p in result.files], "deleted": [p for p in changes if p not in result.files]}
    )


class ToolWorkspace:
    def __init__(self, ctx: RunContext) -> None:
        self._ctx = ctx

    @on_worker_loop
    async def paths(self) -> list[str]:
        return list(await (await workspace_of(self._ctx)).files())

    @on_worker_loop
    async def read(self, path: str) -> bytes:
        try:
            return await self._ctx.services.files.read(await (await workspace_of(self._ctx)).find(path))
        except StoreDown:
            raise
        except Fault as fault:
            raise ToolError(fault.code, fault.message) from None

    @on_worker_loop
    async def write(self, path: str, data: bytes) -> None:
        try:
            await (await workspace_of(self._ctx)).write(path, data)
        except StoreDown:
            raise
        except Fault as fault:
            raise ToolError(fault.code, fault.message) from None
