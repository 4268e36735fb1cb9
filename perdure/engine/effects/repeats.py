"""A retried run may reach a step with other values than those for which the step's effect already stands.

Reusing the earlier result would skip what is wanted now, and going ahead might pay twice. So a person chooses.
"""

from collections.abc import Callable
from typing import Any, Literal

from perdure.engine.reviews import transitions
from perdure.engine.reviews.asking import ask
from perdure.engine.steps.context import StepContext
from perdure.spec.data.steps import StepResult
from perdure.spec.errors import Fault
from perdure.spec.tools import Terms
from perdure.spec.values import digest
from perdure.store.transaction import Tx
from perdure.store.work.reviews import OPERATORS

Choice = Literal["keep", "go ahead"]
_REASON = (
    "This step was already done with other values, and that still stands. "
    "Decide done to keep it in place of the new values, or retry to carry those out as well."
)


async def choose(ctx: StepContext, done: Any, wanted: Any, tool: str | None = None) -> Choice | StepResult:
    about = (ctx.run.progress.retries, done)
    values = {"done": done, "wanted": wanted}
    draft = transitions.draft(
        ctx.run, ctx.step.key, "already_done", OPERATORS, values, about, reason=_REASON, tool=tool
    )
    found = await ask(ctx, draft, Terms())
    if isinstance(found, StepResult):
        return found
    if found.status == "failed":
        raise Fault("already_done", "The step was already done with other values, so it was not done again.")
    return "keep" if found.status == "done" else "go ahead"


async def id_to_use(ctx: StepContext, id: str, wanted: Any, sent_as: Callable[[Tx, str], Any]) -> str | StepResult:
    """For a step that starts other work under `id`. `sent_as` gives what that was started with, or None."""
    while ctx.run.progress.retries and (done := await ctx.services.db.read(sent_as, id)) not in (None, wanted):
        choice = await choose(ctx, done, wanted)
        if choice != "go ahead":
            return choice if isinstance(choice, StepResult) else id
        id = digest(id)
    return id
