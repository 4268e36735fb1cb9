"""A thread as a test case: what came in, and what each step, person and outside system did."""

from perdure.engine.runs import external_events
from perdure.spec.data.forms import FormAnswer, HeldForPerson, SideQuestion
from perdure.spec.values import Json
from perdure.store.transaction import Tx
from perdure.store.work import reviews, runs, steps
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

FORMAT = 1


def export(tx: Tx, thread: Thread) -> Json:
    turns = [recorded(tx, run) for run in runs.of_thread(tx, thread.id)]
    return {
        "format": FORMAT,
        "kind": thread.kind,
        "name": thread.name,
        "tenant": thread.tenant,
        "user": thread.owner,
        "runs": turns,
    }


def recorded(tx: Tx, run: Run) -> Json:
    own = [step for step in steps.in_full(tx, run.id) if step.started_at]
    started = [id for step in own for id in (step.trace or {}).get("started", ())]
    given = (
        "id",
        "flow",
        "input",
        "metadata",
        "locale",
        "attributes",
        "level",
        "created_at",
        "status",
        "output",
        "error",
    )
    asked = ("id", "node", "kind", "queue", "tool", "values", "status", "decisions")
    row = runs.as_row(run)
    form = run.context.form
    return {name: row[name] for name in given} | {
        "reply": run.result.reply and run.result.reply["content"],
        "steps": [
            {name: getattr(step, name) for name in ("key", "node", "outcome", "output", "trace")} for step in own
        ],
        "held": isinstance(form, HeldForPerson),
        "reading": form.trace if isinstance(form, FormAnswer | SideQuestion) else None,
        "reviews": [{name: getattr(review, name) for name in asked} for review in reviews.of_run(tx, run.id)],
        "events": [{"name": event.name, "data": event.data} for event in external_events.of_run(tx, run.id)],
        "runs": [
            recorded(tx, other)
            for other in (*runs.children(tx, run.id), *filter(None, (runs.find(tx, id) for id in started)))
        ],
    }
