"""A thread as a test case: what came in, and what each step, person and outside system did."""

from perdure.spec.values import Json
from perdure.store import arrivals, reviews, runs, steps
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx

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
    return {name: getattr(run, name) for name in given} | {
        "reply": run.reply and run.reply["content"],
        "steps": [
            {name: getattr(step, name) for name in ("key", "node", "outcome", "output", "trace")} for step in own
        ],
        "held": bool(run.form and run.form.get("held")),
        "reading": (run.form or {}).get("trace"),
        "reviews": [{name: getattr(review, name) for name in asked} for review in reviews.of_run(tx, run.id)],
        "events": [{"name": event.name, "data": event.data} for event in arrivals.of_run(tx, run.id)],
        "runs": [
            recorded(tx, other)
            for other in (*runs.children(tx, run.id), *filter(None, (runs.find(tx, id) for id in started)))
        ],
    }
