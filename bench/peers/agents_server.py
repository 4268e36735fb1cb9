"""OpenAI Agents on Temporal. With --local, every step is a local activity."""

import os
import sys
from contextlib import asynccontextmanager

from agents import OpenAIProvider, set_trace_processors
from temporalio.client import Client, WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.worker import Worker

from bench.peers.agents_workflow import LIMIT, AgentsConversation, get_order
from bench.peers.front import serve
from bench.peers.steps import find_intent, find_passages

LOCAL = "--local" in sys.argv
QUEUE = f"agents-{os.getpid()}"
clients = []


@asynccontextmanager
async def lifespan(app):
    set_trace_processors([])  # The default one uploads traces to OpenAI.
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(use_local_activity=LOCAL, **LIMIT),
        model_provider=OpenAIProvider(use_responses=False),
    )
    clients.append(await Client.connect(os.environ["PERDURE_TEMPORAL_ADDRESS"], plugins=[plugin]))
    activities = [find_intent, find_passages, get_order]
    async with Worker(clients[0], task_queue=QUEUE, workflows=[AgentsConversation], activities=activities):
        yield


async def turn(id, text):
    start = WithStartWorkflowOperation(
        AgentsConversation.run, LOCAL, id=id, task_queue=QUEUE, id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING
    )
    return await clients[0].execute_update_with_start_workflow(
        AgentsConversation.turn, text, start_workflow_operation=start
    )


if __name__ == "__main__":
    serve(lifespan, turn)
