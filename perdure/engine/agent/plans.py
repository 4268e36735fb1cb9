"""Plan mode: a role may only read until a person approves its plan."""

from perdure.engine.journal import writing
from perdure.engine.reviews import transitions
from perdure.engine.reviews.asking import ask, join_or_caution, verdict_of
from perdure.engine.steps.context import StepContext
from perdure.spec.builtins import PLAN_STEPS
from perdure.spec.data import events
from perdure.spec.data.replies import PlanStep
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.data.steps import StepResult
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json
from perdure.store.transaction import Tx
from perdure.store.work import runs

INSTRUCTION = (
    "Before you change anything, read what you need and call propose_plan. Once the plan is approved, work through it, "
    "and report on each step with update_plan."
)
# A step is begun, carried out and reported done.
CALLS_PER_STEP = 3


def plan_of(ctx: StepContext, role: str | None) -> list[PlanStep]:
    """The approved steps. An approval is one role's, and lasts for one turn."""
    return list((ctx.run.context.plans or {}).get(f"{ctx.step.node}/{role}", ()))


def is_barred(ctx: StepContext, role: str, spec: ToolSpec) -> bool:
    planning = ctx.version.app.roles[role].plan and not plan_of(ctx, role)
    return bool(planning and spec.effect != "read" and spec.builtin != "propose_plan")


def _save(ctx: StepContext, role: str | None, steps: dict[int, PlanStep], anew: bool) -> None:
    def write(tx: Tx) -> None:
        with writing(tx, ctx.run) as journal:
            plans = runs.get(tx, ctx.run.id).context.plans or {}
            key = f"{ctx.step.node}/{role}"
            plan = list((dict(enumerate([] if anew else plans[key])) | steps).values())
            journal.change(plans=plans | {key: plan})
            journal.emit(events.PlanUpdated(role, plan, ctx.version.level_of(role)))

    ctx.also.append(write)


async def propose_plan(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult | StepResult:
    terms = ctx.version.app.roles[str(role)].plan
    assert terms is not None
    about: Json = {
        "editable": ["steps"],
        "schema": {"properties": {"steps": PLAN_STEPS}},
        "reason": f"The plan of {role}.",
    }
    draft = transitions.draft(ctx.run, ctx.step.key, "approval", terms.queue, arguments, arguments, **about)
    await join_or_caution(ctx, draft)
    found = await ask(ctx, draft, terms)
    if isinstance(found, StepResult):
        return found
    comment = verdict_of(found)["comment"]
    if found.status != "approved":
        return failure("rejected", f"The plan was rejected. {comment or ''}".strip(), "rejected")
    _save(
        ctx, role, {at: {"text": text, "status": "ahead"} for at, text in enumerate(found.values["steps"])}, anew=True
    )
    return success({"approved_steps": found.values["steps"], "comment": comment})


async def update_plan(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    plan = plan_of(ctx, role)
    at = int(arguments["step"]) - 1
    if at >= len(plan):
        return failure("invalid_arguments", f"The plan has {len(plan)} steps.")
    _save(ctx, role, {at: plan[at] | {"status": arguments["status"]}}, anew=False)
    return success(None)
