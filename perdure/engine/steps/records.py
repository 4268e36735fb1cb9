"""What a step leaves behind. The first result wins, and a retry finds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from perdure.engine.journal import writing
from perdure.engine.runs import waits
from perdure.spec.data.events import Body, NodeEnded
from perdure.spec.data.messages import Message
from perdure.spec.data.replies import Usage
from perdure.spec.data.results import Trace
from perdure.spec.data.steps import Continued, Ended, Outcome, Step
from perdure.store import tables as t
from perdure.store.transaction import Tx, ownership
from perdure.store.work.runs import Run


@dataclass
class Record:
    """Everything that a step leaves behind. It is written in one transaction or not at all."""

    result: Ended | Continued
    output: Any = None
    usage: Usage | None = None
    # What the step asked of a model, a tool or the index, so that it can be replayed.
    trace: Trace | None = None
    messages: list[Message] = field(default_factory=list)
    events: list[Body] = field(default_factory=list)
    shown: str | None = None

    @property
    def outcome(self) -> Outcome | None:
        """None unless the step ends its node."""
        return self.result.outcome if isinstance(self.result, Ended) else None


def commit(
    tx: Tx, run: Run, step: Step, record: Record, started_at: float, also: Sequence[Callable[[Tx], object]] = ()
) -> bool:
    """False if the run has ended, or another attempt has stored the step."""
    with writing(tx, run) as journal:
        row = {
            "run_id": run.id,
            "key": step.key,
            "node": step.node,
            "result": record.result,
            "outcome": record.outcome,
            "output": record.output,
            "usage": record.usage,
            "trace": record.trace,
            "started_at": started_at,
        }
        if run.has_ended or run.progress.status == "queued" or not tx.insert_new(t.steps, row | ownership(run)):
            return False
        if run.progress.status == "waiting":  # A timer woke this step.
            waits.resume(journal)
        if record.shown is not None:
            journal.show(record.shown)
        for message in record.messages:
            journal.say(message)
        for event in record.events:
            journal.emit(event)
        if record.outcome:
            journal.emit(NodeEnded(step.node, record.outcome))
    for write in also:
        write(tx)
    return True
