import pytest

from perdure import ToolContext, ToolError, tool
from perdure.testing import tool_context
from tests.support import write_app

APP = """name: a
roles: {clerk: {instructions: Help.}}
memory:
  liking_v1:
    schema: {type: object, properties: {topic: {type: string}, value: {type: string}}}
    key: [topic]
    rules: {value: value != "nothing"}
"""


@tool
def keep(file_id: str, ctx: ToolContext) -> str:
    """Copies an upload to the workspace."""
    file = ctx.wait(ctx.files.get(file_id))
    ctx.wait(ctx.workspace.write(f"{ctx.user}/{file.name}", file.data))
    return file.media_type


def test_a_plain_tool_in_a_plain_test():
    ctx = tool_context(user="ann", files={"a.csv": b"1,2"})
    assert keep("a.csv", ctx) == "text/csv"
    assert ctx.wait(ctx.workspace.read("ann/a.csv")) == b"1,2"


async def test_a_plain_tool_in_an_async_test():
    ctx = tool_context(user="ann", files={"a.csv": b""}, workspace={"old.txt": b""})
    keep("a.csv", ctx)
    assert await ctx.workspace.paths() == ["ann/a.csv", "old.txt"]


async def test_mistakes_raise_what_they_would_in_a_run():
    ctx = tool_context(user=None, workspace={"a": b""})
    for call, code in [
        (ctx.files.get("x"), "file_not_found"),
        (ctx.workspace.read("x"), "not_found"),
        (ctx.workspace.write("../x", b""), "invalid_input"),
        (ctx.workspace.write("a/b", b""), "invalid_input"),
    ]:
        with pytest.raises(ToolError) as raised:
            await call
        assert raised.value.code == code
    with pytest.raises(ToolError, match="signed-in"):
        _ = ctx.user


async def test_memory_keeps_to_the_apps_schemas(tmp_path):
    memory = tool_context(write_app(tmp_path, APP)).memory
    for topic, value in [("drink", "coffee"), ("drink", "green tea"), ("seat", "window")]:
        await memory.write("liking_v1", {"topic": topic, "value": value})

    async def values(**asked):
        return [record["data"]["value"] for record in await memory.search("liking_v1", **asked)]

    assert await values() == ["window", "green tea"]
    assert await values(query="tea", top_k=1) == ["green tea"]
    assert await values(filter={"topic": "seat"}) == ["window"]
    with pytest.raises(ToolError, match="breaks the rule"):
        await memory.write("liking_v1", {"topic": "seat", "value": "nothing"})
    with pytest.raises(ToolError, match="not an indexed field"):
        await values(filter={"value": "window"})
    with pytest.raises(ToolError, match="belongs to a user"):
        await tool_context(tmp_path, user=None).memory.write("liking_v1", {"topic": "a", "value": "b"})


async def test_with_no_app_memory_takes_any_record():
    memory = tool_context().memory
    await memory.write("note_v1", {"text": "hi"})
    assert [record["data"] for record in await memory.search("note_v1")] == [{"text": "hi"}]
    assert await memory.search("other_v1") == []
