"""The peer behind the same kind of front as Perdure: FastAPI on uvicorn, in one process with its worker."""

import os
import sys
from contextlib import asynccontextmanager

import uvicorn
from agents import OpenAIProvider, set_trace_processors
from fastapi import FastAPI
from pydantic import BaseModel
from temporalio.client import Client, WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.worker import Worker

from bench.peers.agents_workflow import LIMIT, AgentsConversation, find_intent, find_passages, get_order

LOCAL = "--local" in sys.argv
QUEUE = f"agents-{os.getpid()}"


@asynccontextmanager
async def lifespan(app):
    set_trace_processors([])  # The default one uploads traces to OpenAI.
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(use_local_activity=LOCAL, **LIMIT),
        model_provider=OpenAIProvider(use_responses=False),
    )
    app.state.client = client = await Client.connect(os.environ["PERDURE_TEMPORAL_ADDRESS"], plugins=[plugin])
    activities = [find_intent, find_passages, get_order]
    async with Worker(client, task_queue=QUEUE, workflows=[AgentsConversation], activities=activities):
        yield


app = FastAPI(lifespan=lifespan)


class Message(BaseModel):
    content: str


@app.get("/healthz")
async def health():
    return {}


@app.post("/v1/conversations/{id}/messages")
async def send(id: str, message: Message):
    start = WithStartWorkflowOperation(
        AgentsConversation.run, LOCAL, id=id, task_queue=QUEUE, id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING
    )
    reply = await app.state.client.execute_update_with_start_workflow(
        AgentsConversation.turn, message.content, start_workflow_operation=start
    )
    return {"reply": {"content": reply}}


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[sys.argv.index("--port") + 1]), log_level="warning", timeout_keep_alive=75)
