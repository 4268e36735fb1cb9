from dataclasses import replace

from perdure import Middleware, ToolContext, ToolError, tool


@tool(min_permission=2, approval="supervisors")
def pay(amount: int) -> str:
    """Pay."""
    return f"paid {amount}"


@tool(min_permission=4)
def wire() -> str:
    """Wire money."""
    return "wired"


@tool(effect="read")
async def whoami(ctx: ToolContext) -> dict:
    """Say whom this is for."""
    return {"user": ctx.user, "files": await ctx.workspace.paths()}


@tool
def note(text: str) -> str:
    """Write a note."""
    return f"noted {text}"


class Marking(Middleware):
    def __init__(self, mark):
        self.mark = mark

    async def model(self, call, proceed):
        call.messages[0]["content"] += f" {self.mark}"
        reply = await proceed(call)
        return replace(reply, text=f"{reply.text} {self.mark}")

    async def tool(self, call, proceed):
        if call.arguments.get("text") == "forbidden":
            raise ToolError("blocked", "Not that.")
        result = await proceed(call)
        if call.arguments.get("text") == "crash":
            raise KeyError("secret")
        return result | {"data": f"{result['data']} {self.mark}"}


outer, inner = Marking("outer"), Marking("inner")
