"""The scripted model as a process. It asks for the tool, and then answers, both at once."""

import asyncio

from bench.workload import ANSWER
from perdure.testing import Call, ScriptedModel


def respond(request):
    return ANSWER if request["messages"][-1]["role"] == "tool" else Call("get_order", order_id="A1001")


async def main():
    model = ScriptedModel(respond, remember=False)
    async with model.serving():
        print(model.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
