import asyncio

from perdure.workers.worker import _OnTheLoop


async def test_the_workers_loop_is_current_again_after_workflow_code_has_unset_it():
    loop, after = asyncio.get_running_loop(), asyncio.Future()

    def as_temporal_does():
        asyncio._set_running_loop(None)
        return "activated"

    activation = _OnTheLoop(1).submit(as_temporal_does)
    loop.call_soon(lambda: after.set_result(asyncio.get_running_loop()))
    assert await after is loop and activation.result() == "activated"
