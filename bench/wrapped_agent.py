"""What a tool's OpenAI client costs beside OpenAI's own, in CPU time for each call.

    python -m bench.wrapped_agent

The scripted model runs in the same process, and so is counted in the first two columns.
"""

import tempfile
import time
from pathlib import Path

from openai import AsyncOpenAI

from perdure import ToolContext
from perdure.testing import ScriptedModel, serve

APP = """
name: bench
flows:
  go: {nodes: {n: {tool: agent}}, edges: [{from: input, to: n}], output: "{{ n }}"}
"""
TOOLS = '''
from perdure import tool

@tool(effect="read", timeout=600)
def agent() -> list[float]:
    """Is replaced."""
'''
# Calls, messages in each, and characters in each message.
SIZES = ((1, 1, 10), (900, 1, 200), (50, 100, 1000), (20, 4, 1_000_000))


async def milliseconds(client: AsyncOpenAI, calls: int, messages: int, characters: int) -> float:
    began = time.process_time()
    for call in range(calls):
        said = {"role": "user", "content": f"{call} " + "word " * (characters // 5)}
        await client.chat.completions.create(model="scripted", messages=[said] * messages)
    return (time.process_time() - began) / calls * 1000


def main() -> None:
    figures: list[float] = []

    async def agent(ctx: ToolContext) -> list[float]:
        if figures:
            return [*figures, await milliseconds(ctx.async_openai(), *size)]
        async with AsyncOpenAI() as direct:
            figures.append(await milliseconds(direct, *size))
        figures.append(await milliseconds(ctx.async_openai(), *size))
        raise RuntimeError("to be run again")

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(lambda request: "word " * 20, remember=False) as model:
        Path(folder, "app.yaml").write_text(APP)
        Path(folder, "tools.py").write_text(TOOLS)
        with serve(folder, model, tools={"agent": agent}) as app:
            print("| Calls | Prompt | OpenAI's client | Recorded | Replayed |")
            for size in SIZES:
                figures.clear()
                run = app.settled(app.run("go"), 600)
                if size != SIZES[0]:  # The first only warms up.
                    cells = " | ".join(f"{figure:.1f} ms" for figure in run["output"])
                    print(f"| {size[0]} | {size[1] * size[2]:,} characters | {cells} |")


if __name__ == "__main__":
    main()
