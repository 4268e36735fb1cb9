"""Connecting to Temporal."""

import asyncio
import time
from functools import cache

from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RetryConfig

from perdure.spec.errors import Unavailable
from perdure.workflows.payloads import CONVERTER

# The default keeps trying for ten seconds, which would keep a caller waiting that long for an error.
_RETRY = RetryConfig(initial_interval_millis=50, max_elapsed_time_millis=1500)


@cache
def _runtime() -> Runtime:
    # In an outage the core logs every poll. The courier and /healthz report it once.
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(TelemetryFilter("ERROR", "ERROR"))))


async def connect(address: str, namespace: str, patience: float = 5) -> Client:
    deadline = time.monotonic() + patience
    while True:
        try:
            connecting = Client.connect(
                address, namespace=namespace, data_converter=CONVERTER, retry_config=_RETRY, runtime=_runtime()
            )
            return await asyncio.wait_for(connecting, 5)
        except (RuntimeError, ValueError, TimeoutError):
            if time.monotonic() > deadline:
                fix = "Start it, or correct PERDURE_TEMPORAL_ADDRESS."
                raise Unavailable("temporal_unavailable", f"Temporal cannot be reached at {address}. {fix}") from None
            await asyncio.sleep(0.05)
