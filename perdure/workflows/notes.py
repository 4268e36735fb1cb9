"""The workflow that sums up a conversation and looks for its entities, while its turns go on."""

from temporalio import workflow

from perdure.spec.data.steps import TAKE_NOTES
from perdure.workflows.driver import start


@workflow.defn(name="Notes")
class Notes:
    @workflow.run
    async def run(self, thread_id: str) -> None:
        while await start(TAKE_NOTES, thread_id, bool, local=False, on="models"):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(thread_id)
