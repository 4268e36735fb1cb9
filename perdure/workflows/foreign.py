"""The workflow that makes one call to another worker's activity. Retries are the tool's own affair."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.spec.data.steps import FOREIGN_CALL


@workflow.defn(name=FOREIGN_CALL)
class ForeignCall:
    @workflow.run
    async def run(
        self, queue: str, name: str, start: float, timeout: float, arguments: RawValue, context: RawValue
    ) -> RawValue:
        result: RawValue = await workflow.execute_activity(
            name,
            args=[arguments, context],
            task_queue=queue,
            result_type=RawValue,
            schedule_to_start_timeout=timedelta(seconds=start),
            start_to_close_timeout=timedelta(seconds=timeout),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return result
