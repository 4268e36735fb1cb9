"""A tool's call to a model: answered from its record, or else bought, counted and recorded."""

import asyncio
import time
from dataclasses import dataclass

from perdure.engine import budgets
from perdure.engine.inner.recordings import InnerRecord, Recordings
from perdure.engine.steps.context import StepContext
from perdure.llm.relay.asking import complete, prompt_for
from perdure.llm.relay.reading import ClientRequest
from perdure.llm.relay.replies import Completion
from perdure.llm.requests import Request
from perdure.spec.data.steps import UNDO
from perdure.spec.errors import Fault
from perdure.spec.values import Json, digest, preview
from perdure.telemetry.redaction import redact

SHOWN_CHARACTERS = 4000
SHOWN_MESSAGES = 20


@dataclass
class ModelCalls:
    ctx: StepContext
    recordings: Recordings
    tool: str
    role: str | None

    async def answer(self, key: str, model: str, asked: ClientRequest) -> Completion:
        ctx = self.ctx
        db = ctx.services.db
        recorded: Completion | None = await db.read(self.recordings.find, key)
        if recorded:
            return recorded
        request = self._request(asked)
        record = InnerRecord(f"model {model} in {self.tool}", "", _news(asked), None, time.time(), spent=request.spent)
        try:
            await self._check_budgets()
            record.output = await complete(ctx.services.models, ctx.version.app, model, request)
        except (Fault, asyncio.CancelledError) as error:
            fault = error if isinstance(error, Fault) else Fault("cancelled", "The tool no longer waited for it.")
            record.failed = True
            record.note = fault.code
            record.output = {"error": {"code": fault.code, "message": redact(fault.message)}}
            await db.write(self.recordings.keep_unanswered, key, record)
            raise
        called = [call["function"]["name"] for call in record.output["message"].get("tool_calls", ())]
        record.note = preview(f"calls {', '.join(called)}") if called else "answered"
        kept: Completion = await db.write(self.recordings.keep, key, record)
        return kept

    def _request(self, asked: ClientRequest) -> Request:
        run = self.ctx.run
        toolbox = self.ctx.services.toolbox
        request = Request(prompt_for(self.role or self.tool, asked), tenant=run.tenant, version=run.version)
        request.relayed = asked
        request.cache_key = digest(run.tenant, run.thread_id if run.conversation else run.flow, self.tool)
        # A flow may hand its tool what any role was told.
        version = self.ctx.version
        chain = toolbox.middleware_of(version, self.role) if self.role else toolbox.every_middleware(version)
        request.guard(chain, run.tenant, run.owner, run.metadata)
        return request

    async def _check_budgets(self) -> None:
        """Unlike a role's, a tool's loop has no bound that the app sets. An undo must be able to finish."""
        ctx = self.ctx
        meters = budgets.of(ctx.services.current.app.limits, ctx.run.tenant, ctx.run.owner, "tokens", "cost")
        if meters and ctx.step.kind != UNDO:
            await ctx.services.db.read(budgets.check, meters)


def _news(asked: ClientRequest) -> list[Json]:
    """The messages since the model last spoke. Keeping each whole prompt would grow with the square of the rounds."""
    spoken = [at for at, message in enumerate(asked.messages, 1) if message["role"] == "assistant"]
    news = asked.messages[max(spoken, default=0) :][-SHOWN_MESSAGES:]
    return [{"role": each["role"], "content": preview(_text(each.get("content")), SHOWN_CHARACTERS)} for each in news]


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in content if isinstance(part, dict))
    return str(content or "")
