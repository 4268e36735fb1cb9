"""The scripted model as a process. It asks for the tool, and then answers. Its input sets each call's delay."""

import asyncio
import sys

from bench.workload import ANSWER
from perdure.testing import Call, ScriptedModel


def respond(request):
    return ANSWER if request["messages"][-1]["role"] == "tool" else Call("get_order", order_id="A1001")


class Slowed(ScriptedModel):
    delay = 0

    async def _complete(self, request):
        if self.delay:
            await asyncio.sleep(self.delay)
        return await super()._complete(request)


async def main():
    model = Slowed(respond, remember=False)
    async with model.serving():
        print(model.url, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            model.delay = float(line)


if __name__ == "__main__":
    asyncio.run(main())
