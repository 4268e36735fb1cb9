"""Matching the passes that a retried run has already made to the inputs that it has now."""

from collections.abc import Sequence
from typing import Any

from perdure.engine.effects import ledger, repeats
from perdure.engine.runs import child_runs
from perdure.engine.runs.child_runs import SET_ASIDE
from perdure.engine.steps.context import StepContext
from perdure.spec.data.steps import StepResult
from perdure.spec.values import digest
from perdure.store.work.runs import Run


def _matched(passes: Sequence[Run], inputs: Sequence[Any]) -> dict[str, int]:
    """For each pass whose input is still wanted, its new position. One that can stay where it is does."""
    found = {run.id: run.position for run in passes if run.position < len(inputs) and run.input == inputs[run.position]}
    taken = set(found.values())
    free: dict[str, list[int]] = {}
    for position, input in enumerate(inputs):
        if position not in taken:
            free.setdefault(digest(input), []).append(position)
    for run in passes:
        if run.id not in found and (positions := free.get(digest(run.input))):
            found[run.id] = positions.pop(0)
    return found


async def realign(ctx: StepContext, inputs: Sequence[Any], is_loop: bool = False) -> StepResult | None:
    """Moves each pass to its input's position, and sets the others aside. Returns a wait if a person must choose.

    Of a loop, `inputs` holds only the first pass's, and the later passes follow that one.
    """
    db = ctx.services.db
    passes = await db.read(child_runs.of_step, ctx.run, ctx.step.key)
    positions = _matched(passes[:1] if is_loop else passes, inputs)
    if is_loop and positions:
        return None
    others = [run for run in passes if run.id not in positions]
    unfilled = sorted(set(range(len(inputs))) - set(positions.values()))
    done = [run for run in others if await db.read(ledger.standing, run)]
    if done and unfilled:
        choice = await repeats.choose(ctx, [run.input for run in done], [inputs[at] for at in unfilled])
        if isinstance(choice, StepResult):
            return choice
        if choice == "keep":
            positions |= {
                run.id: run.position for run in (others if is_loop else done) if is_loop or run.position in unfilled
            }
    moves = {run.id: positions.get(run.id, SET_ASIDE) for run in passes if positions.get(run.id) != run.position}
    if moves:
        await db.write(child_runs.move, moves)
    return None
