"""Holding a call back, and putting its question."""

import time

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.records import Record
from perdure.spec.data.forms import HeldCall, OpenQuestion
from perdure.spec.data.results import Failure, failure
from perdure.spec.data.steps import Ended
from perdure.spec.errors import Fault
from perdure.spec.templates.language import as_text, render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest, normalized
from perdure.spec.wording import choose

_PLAIN = {"en": "Shall I go ahead with {action}?", "zh": "确认要执行{action}吗？"}


def pending() -> Failure:
    """What a model reads in later turns."""
    message = (
        "This call did not run: the user was asked to confirm it. If they agreed, it is made again below. "
        "If not, call it again only when they want it."
    )
    return failure("awaiting_confirmation", message, "pending")


def consent_for(ctx: StepContext) -> HeldCall | None:
    """The call that this turn's message agreed to, if this is the one step that may make it."""
    answer = ctx.run.answer
    step = ctx.step
    if answer is None or answer.confirmed is None or (answer.node, answer.confirmed.round) != (step.node, step.round):
        return None
    return None if step.call else answer.confirmed


def question_for(ctx: StepContext, spec: ToolSpec, role: str | None, arguments: Json, given: Json) -> OpenQuestion:
    step = ctx.step
    if ctx.run.conversation is None:
        cause = (
            f"Tool {spec.name} needs the customer's confirmation, which only a turn of their conversation can ask for."
        )
        raise Fault("confirmation_impossible", f"{cause} It did not run.")
    # Defaults are pinned too, since one may be made afresh each time.
    held = HeldCall(digest(ctx.run.id, step.key, arguments), spec.name, arguments, arguments | given)
    if step.call is not None:
        held.role = role
        # The next turn takes over this one's effects, so its calls need keys that this one has not used.
        held.round = step.round + 1
    return OpenQuestion(ctx.run.id, step.node, {}, "", _wording(ctx, spec, arguments), 0, held)


def _wording(ctx: StepContext, spec: ToolSpec, arguments: Json) -> str:
    locale = ctx.run.requester.locale
    scope = {"caller": ctx.caller, **ctx.clock, **arguments}
    if not isinstance(spec.confirm, bool) and (text := render_text(choose(spec.confirm, locale), scope).strip()):
        return text
    values = ", ".join(f"{_spaced(name)}: {as_text(value)}" for name, value in arguments.items() if value is not None)
    return choose(_PLAIN, locale).format(action=f"“{_spaced(spec.name)}”" + (f" ({values})" if values else ""))


def _spaced(name: str) -> str:
    return name.replace("_", " ")


def put(ctx: StepContext, question: OpenQuestion) -> Record:
    """Ends the node with the question. The customer's time runs from now."""
    assert question.held is not None
    tool = question.held.tool
    form = normalized(question) | {"until": time.time() + ctx.version.tools[tool].confirm_within}
    return Record(
        Ended(f"asks to confirm {tool}", outcome="asked"), normalized({"content": question.question, "form": form})
    )
