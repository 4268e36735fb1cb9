"""Trying again after a growing pause: the one loop that models, tools, nodes and the store share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    retry_if_result,
    stop_after_attempt,
    stop_never,
    wait_random_exponential,
)

T = TypeVar("T")


def _never(_: object) -> bool:
    return False


async def retrying(
    work: Callable[[], Awaitable[T]],
    retries: int | None,
    *,
    on_error: Callable[[BaseException], bool] = _never,
    on_result: Callable[[T], bool] = _never,
    first_pause: float = 0.2,
    longest_pause: float = 10,
) -> T:
    """Returns or raises what the last attempt did. With `retries` of None, it never gives up.

    A pause is drawn at random below a bound that doubles each time, unless the error has a `retry_after`.
    """
    # Nearly every first attempt is the last, and setting tenacity up takes longer than many a step.
    first: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    try:
        result = await work()
    except Exception as error:
        if not on_error(error):
            raise
        first.set_exception(error)
    else:
        if not on_result(result):
            return result
        first.set_result(result)
    made = [first]
    backoff = wait_random_exponential(first_pause, max=longest_pause, min=first_pause / 2)

    def pause(state: RetryCallState) -> float:
        assert state.outcome is not None
        return getattr(state.outcome.exception(), "retry_after", None) or backoff(state)

    def last_outcome(state: RetryCallState) -> T:
        assert state.outcome is not None
        result: T = state.outcome.result()
        return result

    async def attempt() -> T:
        return await (made.pop() if made else work())

    return await AsyncRetrying(
        retry=retry_if_exception(on_error) | retry_if_result(on_result),
        stop=stop_never if retries is None else stop_after_attempt(retries + 1),
        wait=pause,
        retry_error_callback=last_outcome,
    )(attempt)
