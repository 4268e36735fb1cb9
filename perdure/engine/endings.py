"""How a run ends, leaving nothing dangling."""

import time
from dataclasses import dataclass
from typing import Any

from perdure.spec.messages import Message, failure, result_message
from perdure.spec.steps import step_key
from perdure.spec.values import Json, dumps, preview
from perdure.spec.wording import choose
from perdure.store import effects, inbox, letters, notes, reviews, runs, steps, tables, threads, waits
from perdure.store.journal import Journal, newest_messages, writing
from perdure.store.live import stop_topic
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx

TERMINATED = {"code": "workflow_terminated", "message": "The workflow was ended in Temporal before this finished."}
_REPORTS = {
    "completed": {"en": "Your request ({flow}) is finished. {detail}", "zh": "您的请求（{flow}）已处理完毕。{detail}"},
    "failed": {
        "en": "Your request ({flow}) could not be finished. {detail}",
        "zh": "您的请求（{flow}）未能完成。{detail}",
    },
    "cancelled": {"en": "Your request ({flow}) was cancelled.", "zh": "您的请求（{flow}）已取消。"},
}


@dataclass
class Ending:
    status: str
    reply: Message | None = None
    output: Any = None
    error: Json | None = None
    # The conversation's open `ask` from now on. None leaves it as it is, and an empty one closes it.
    form: Json | None = None


def request_cancel(tx: Tx, run: Run) -> None:
    with writing(tx, run) as journal:
        if not run.halted:
            journal.change(cancelled_at=time.time())
            _call_off(journal)
            inbox.post(tx, threads.get(tx, run.thread_id), "cancel", run.id)


def begin_unwinding(tx: Tx, run: Run, error: Json | None) -> None:
    with writing(tx, run) as journal:
        if not run.unwinding:
            journal.change(unwinding=True, error=error)
            _call_off(journal)


def finish(tx: Tx, run: Run, ending: Ending) -> None:
    with writing(tx, run) as journal:
        if run.ended_at is not None:
            return
        if run.cancelled_at and ending.status != "completed":
            ending = Ending("cancelled", form=ending.form)
        reply = ending.reply
        if ending.status != "completed":
            _call_off(journal)
            _answer_open_calls(journal)
        if ending.status == "cancelled" and run.shown:
            reply = Message("assistant", "reply", content=run.shown, partial=True)
        journal.show(str(reply.content) if reply else "")
        if reply:
            reply.metadata = run.metadata
            journal.say(reply)
        usage = steps.total_usage(tx, run.id)
        journal.change(
            status=ending.status,
            reply=reply and {"content": reply.content, "citations": reply.citations, "partial": reply.partial},
            output=ending.output,
            error=ending.error,
            usage=usage,
            tokens=usage["input_tokens"] + usage["output_tokens"],
            shown=None,
            ended_at=time.time(),
        )
        if run.notes:
            journal.change(notes=notes.without_summary(run.notes))
        journal.emit(f"turn.{ending.status}", run.public())
    if ending.form is not None:
        tx.update(tables.threads, run.thread_id, form=ending.form or None)
    if run.hops:
        letters.settle(tx, run)
    if run.parent_id:
        waits.wake(tx, f"flow {run.parent_id} {run.parent_key}", "returned")
        with writing(tx, runs.get(tx, run.parent_id)) as parent:
            waits.settle(parent)
    elif run.origin and not run.conversation and (not run.hops or (reply and not reply.partial)):
        _report(tx, run, run.origin)


def _call_off(journal: Journal) -> None:
    """Stops the run's steps and sub-flows, and closes the reviews that would have let it go on."""
    tx, run = journal.tx, journal.run
    tx.announcements.append((stop_topic(run.id), None))
    waits.clear(journal)
    for review in reviews.of_run(tx, run.id):
        if review.status == "open" and review.kind in ("approval", "tool_changed"):
            reviews.close(journal, review, "cancelled")
    with journal.aside():
        for child in runs.children(tx, run.id):
            request_cancel(tx, child)


def _answer_open_calls(journal: Journal) -> None:
    """Gives every tool call a result, and puts every effect whose outcome is unknown to a person."""
    tx, run = journal.tx, journal.run
    known: dict[str, Json] = {}
    for effect in effects.of_run(tx, run.id):
        if effect.result is None and not effect.spent:
            effects.question(journal, effect, "The run ended while the tool was running.")
        unknown = "The turn ended, and this call may have taken effect. Do not repeat it; a person will check."
        known[effect.key] = effect.result or failure("outcome_unknown", unknown, "cancelled")
    asked, answered = [], set()
    for message in newest_messages(tx, run.thread_id):
        if message.run_id != run.id:
            break
        if message.type == "tool_result":
            answered.add((message.node, message.round, message.call))
        asked += [(message, call) for call in range(len(message.tool_calls))]
    cancelled = failure("cancelled", "The turn ended before this call finished.", "cancelled")
    for message, call in asked:
        if (message.node, message.round, call) not in answered:
            result = known.get(step_key(message.node, message.round, call), cancelled)
            journal.say(result_message(message, call, result))


def _report(tx: Tx, run: Run, conversation: str) -> None:
    if thread := threads.find(tx, run.tenant, "conversation", conversation):
        detail = run.error["message"] if run.error else "" if run.output is None else preview(dumps(run.output), 1000)
        usual = choose(_REPORTS[run.status], run.locale).format(flow=run.flow, detail=detail).strip()
        facts = {"run_id": run.id, "flow": run.flow, "status": run.status}
        add_notice(
            tx, thread, Message("assistant", "notice", run.flow, run.reply["content"] if run.reply else usual, facts)
        )


def add_notice(tx: Tx, thread: Thread, message: Message) -> None:
    """Says something outside any turn. It is filed under the turn that spoke last, to keep turns in one piece."""
    threads.lock(tx, thread.id)
    latest = next(newest_messages(tx, thread.id), None)
    with writing(tx, runs.get(tx, latest.run_id) if latest else runs.last(tx, thread.id)) as journal:
        journal.say(message)
        journal.emit("notice", {"sender": message.sender, "content": message.content, "metadata": message.metadata})
