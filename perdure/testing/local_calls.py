"""The model and tool calls of a `tool_context()`. Only a scripted model answers, so no test can reach a paid one."""

import asyncio
import inspect
from typing import Any

from perdure.llm.client import Models
from perdure.llm.relay.asking import complete, prompt_for
from perdure.llm.relay.reading import read_request
from perdure.llm.relay.replies import error_reply, reply_with
from perdure.llm.requests import Request
from perdure.spec.app import App, Model
from perdure.spec.errors import Fault
from perdure.spec.values import Json, with_floats
from perdure.testing.model import NAME, ScriptedModel
from perdure.tools.context import CallFailed, ToolContext, as_json
from perdure.tools.define import Tool
from perdure.tools.openai_clients import HttpReply


class LocalCalls:
    ctx: ToolContext

    def __init__(self, app: App | None, model: ScriptedModel | None) -> None:
        self._app = app
        self._model = model

    async def ask_model(self, model: str, path: str, body: bytes) -> HttpReply:
        models = Models()
        try:
            asked = read_request(path, body)
            request = Request(prompt_for("test", asked), relayed=asked)
            return reply_with(await complete(models, self._scripted_app(model), model, request), asked)
        except Fault as fault:
            return error_reply(fault)
        finally:
            await models.close()

    def _scripted_app(self, asked_for: str) -> App:
        """With no app, any name stands for the scripted model."""
        if self._model is None or not self._model.url:
            raise Fault("model_not_configured", "Give tool_context() a running ScriptedModel, as `model=`.")
        scripted = Model(model=NAME, base_url=self._model.url, api_key="scripted-key", api="chat", retries=0)
        names = ["default", *self._app.models] if self._app else [asked_for]
        return App(name="test").model_copy(update={"models": dict.fromkeys(names, scripted)})

    async def call_tool(self, tool: Tool, arguments: Json) -> Any:
        try:
            values = tool.parse(as_json(arguments))[1]
        except Fault as fault:
            raise CallFailed(fault.code, fault.message) from None
        # On a thread, since a plain function may use `ctx.wait`.
        result = await asyncio.to_thread(tool.invoke, values, self.ctx)
        return with_floats(tool.accept(await result if inspect.isawaitable(result) else result))
