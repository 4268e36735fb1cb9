"""Pydantic AI on Temporal: a workflow for each conversation, and an Update for each turn. --stream passes tokens on."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import os
    from contextlib import asynccontextmanager

    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow
    from temporalio.client import Client, WithStartWorkflowOperation
    from temporalio.common import WorkflowIDConflictPolicy
    from temporalio.worker import Worker

    from bench.peers.front import serve
    from bench.peers.pydantic_agent import Context, temporal_agent
    from bench.peers.steps import find_intent, find_passages

LIMIT = {"start_to_close_timeout": timedelta(seconds=30)}
clients = []


@workflow.defn
class PydanticConversation(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [temporal_agent()]

    def __init__(self) -> None:
        self.history = []

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def turn(self, text: str) -> str:
        intent = await workflow.execute_activity(find_intent, text, **LIMIT)
        passages = await workflow.execute_activity(find_passages, text, **LIMIT)
        context = Context(workflow.info().workflow_id, [intent, *passages])
        result = await temporal_agent().run(text, deps=context, message_history=self.history)
        self.history = result.all_messages()
        return result.output


@asynccontextmanager
async def lifespan(app):
    clients.append(await Client.connect(os.environ["PERDURE_TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()]))
    options = {
        "workflows": [PydanticConversation],
        "activities": [find_intent, find_passages],
        "max_concurrent_activities": 2000,
    }
    async with Worker(clients[0], task_queue=f"pydantic-{os.getpid()}", **options):
        yield


async def turn(id, text):
    place = {
        "id": id,
        "task_queue": f"pydantic-{os.getpid()}",
        "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
    }
    start = WithStartWorkflowOperation(PydanticConversation.run, **place)
    return await clients[0].execute_update_with_start_workflow(
        PydanticConversation.turn, text, start_workflow_operation=start
    )


if __name__ == "__main__":
    serve(lifespan, turn)
