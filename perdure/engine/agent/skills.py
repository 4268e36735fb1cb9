"""Skills: a role is told their names, loads one when it needs it, and may propose another."""

from perdure.engine.reviews import proposals
from perdure.engine.steps.context import StepContext
from perdure.spec.builtins import NEW_SKILL
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.errors import suggest
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json
from perdure.spec.version import Version


def catalogue(version: Version, role: str) -> str:
    lines = [f"- {name}: {skill.description}" for name, skill in version.skills_of(role).items()]
    return (
        "\n".join(["When a task calls for one of these skills, read it first with load_skill:", *lines])
        if lines
        else ""
    )


async def load_skill(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    skills = ctx.version.skills_of(str(role))
    name = arguments["name"]
    file = arguments.get("file")
    if name not in skills:
        return failure("not_found", f"There is no skill {name!r}. {suggest(name, skills)}")
    if file is None:
        return success({"instructions": skills[name].instructions, "files": list(skills[name].files)})
    if (path := file.removeprefix("./")) not in skills[name].files:
        return failure("not_found", f"The skill has no file {file!r}. {suggest(path, skills[name].files)}")
    return success(skills[name].files[path])


async def propose_skill(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    run = ctx.run
    earlier = ctx.version.every_skill.get(arguments["name"])
    values = arguments | {"role": role, "from_run": run.id} | ({"replaces": earlier.instructions} if earlier else {})
    ctx.also.append(
        lambda tx: proposals.propose(tx, run.tenant, run.version, NEW_SKILL, arguments["name"], values, run.owner)
    )
    return success("A person will review it. It is not in use yet.")
