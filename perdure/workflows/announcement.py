"""The workflow that delivers one webhook."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from perdure.spec.data.steps import ANNOUNCE


@workflow.defn(name="Announcement")
class Announcement:
    @workflow.run
    async def run(self, body: str) -> None:
        await workflow.execute_activity(
            ANNOUNCE,
            body,
            start_to_close_timeout=timedelta(seconds=20),
            schedule_to_close_timeout=timedelta(days=3),
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=10)),
        )
