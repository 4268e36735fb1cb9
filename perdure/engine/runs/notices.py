"""What a conversation is told outside a reply: how a flow that it started ended, and what still stands."""

from perdure.engine import projection
from perdure.engine.journal import Journal, writing
from perdure.spec.data import events
from perdure.spec.data.messages import Message
from perdure.spec.handover import HANDOVER_FLOW
from perdure.spec.wording import choose
from perdure.store.transaction import Tx
from perdure.store.work import runs, threads
from perdure.store.work.history import newest_messages
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

_ENDINGS = {
    "completed": {"en": "Your request ({flow}) is finished.", "zh": "您的请求（{flow}）已处理完毕。"},
    "failed": {"en": "Your request ({flow}) could not be finished.", "zh": "您的请求（{flow}）未能完成。"},
    "cancelled": {"en": "Your request ({flow}) was cancelled.", "zh": "您的请求（{flow}）已取消。"},
}
_EFFECTS = {
    "stands": {
        "en": "This was already done, and still stands: {tools}.",
        "zh": "以下操作已经完成，仍然有效：{tools}。",
    },
    "unknown": {
        "en": "It is not yet known whether this was done: {tools}.",
        "zh": "以下操作是否完成尚待确认：{tools}。",
    },
}


def what_stands(run: Run) -> str:
    """Empty if the run left nothing behind."""
    sentences = []
    for status, wording in _EFFECTS.items():
        if tools := dict.fromkeys(effect["tool"] for effect in run.result.effects or () if effect["status"] == status):
            sentences.append(choose(wording, run.requester.locale).format(tools=", ".join(tools)))
    return " ".join(sentences)


def report_ending(tx: Tx, run: Run) -> None:
    """Tells the conversation that a run came from how it ended. A subscriber speaks only if it has something to say."""
    standing = "" if run.progress.status == "completed" else what_stands(run)
    thread = threads.with_id(tx, run.origin_id)
    own_words = run.result.reply["content"] if run.result.reply and not run.result.reply["partial"] else ""
    is_quiet = run.hops or run.flow == HANDOVER_FLOW
    if thread is None or (is_quiet and not own_words and not standing):
        return
    said = own_words or choose(_ENDINGS[run.progress.status], run.requester.locale).format(flow=run.flow)
    cause = projection.error(projection.CUSTOMER, run.result.error)["message"] if run.result.error else ""
    facts = {"run_id": run.id, "flow": run.flow, "status": run.progress.status}
    add(tx, thread, Message("assistant", "notice", run.flow, " ".join(filter(None, (said, cause, standing))), facts))


def add(tx: Tx, thread: Thread, message: Message) -> None:
    """Says something outside any turn. It is filed under the turn that spoke last, to keep turns in one piece."""
    threads.lock(tx, thread.id)
    if threads.with_id(tx, thread.id) is None:
        return  # It was deleted while this waited for its lock.
    latest = next(newest_messages(tx, thread.id), None)
    with writing(tx, runs.get(tx, latest.run_id) if latest else runs.last(tx, thread.id)) as journal:
        say(journal, message)


def say(journal: Journal, message: Message) -> None:
    journal.say(message)
    journal.emit(events.Notice(message.sender, message.content, message.metadata))
