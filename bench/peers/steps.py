"""The two stand-in steps, as Temporal activities."""

from temporalio import activity

from bench import workload


@activity.defn
async def find_intent(text: str) -> str:
    return workload.INTENT


@activity.defn
async def find_passages(text: str) -> list[str]:
    return workload.PASSAGES
