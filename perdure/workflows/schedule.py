"""The workflow that a Temporal Schedule starts. It only starts the run, which has a workflow of its own."""

from datetime import timedelta

from msgspec import structs
from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from perdure.spec.data.steps import FIRE, Firing

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name="ScheduledStart")
class ScheduledStart:
    @workflow.run
    async def run(self, firing: Firing) -> str:
        info = workflow.info()
        due = info.typed_search_attributes.get(_DUE) or info.start_time
        outcome: str = await workflow.execute_activity(
            FIRE,
            structs.replace(firing, due_at=int(due.timestamp())),
            start_to_close_timeout=timedelta(seconds=10),
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=1)),
        )
        return outcome
