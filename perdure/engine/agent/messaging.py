"""Delivering messages between roles, and giving up on those that take too long."""

import time
from collections.abc import Sequence

from perdure.engine.agent import message_rules
from perdure.engine.journal import writing
from perdure.engine.runs import child_runs, endings, waits
from perdure.spec.abilities import Messaging
from perdure.spec.data.notes import MessageOrigin
from perdure.store.transaction import Tx
from perdure.store.work import agent_messages, runs, threads
from perdure.store.work.agent_messages import AgentMessage
from perdure.store.work.runs import Run


def _deliver(
    tx: Tx, sender: Run, key: str, position: int, message: AgentMessage, limits: Messaging, level: int
) -> None:
    message_rules.judge(tx, message, limits)
    agent_messages.save(tx, message)
    if message.status == "open":
        origin = MessageOrigin(type=message.type, sender=message.sender, hops=message.hops, chain=message.chain)
        recipient = str(message.recipient)
        attached = message.kind != "publish"
        child_runs.start_child_run(
            tx, message.id, sender, key, position, recipient, message.data, attached, child_runs.Sent(origin, level)
        )


def publish(tx: Tx, sender: Run, key: str, drafts: Sequence[AgentMessage], limits: Messaging) -> None:
    """Each recipient runs on its own."""
    for position, message in enumerate(drafts):
        if agent_messages.find(tx, message.id) is None:
            _deliver(tx, sender, key, position, message, limits, sender.requester.level)


def call(
    tx: Tx, sender: Run, key: str, position: int, message: AgentMessage, limits: Messaging, level: int
) -> Run | AgentMessage | None:
    """The recipient's run once it has ended, or the message if it is dead. Until then None, with the step parked."""
    with writing(tx, sender) as journal:
        child = runs.find(tx, message.id)
        sent = agent_messages.find(tx, message.id)
        if child is None or child.progress.redo:
            if sender.halted:
                return None
            _deliver(tx, sender, key, position, message, limits, level)
            if message.status == "dead":
                return message
        elif child.progress.ended_at is not None:
            return sent if sent and sent.reason == "timeout" else child
        waits.park(journal, key, "flow", f"flow {sender.id} {key}")
        return None


def expire(tx: Tx, seen: AgentMessage, timeout: float) -> None:
    run = runs.get(tx, seen.id)
    threads.lock(tx, run.thread_id)
    if (message := agent_messages.find(tx, seen.id)) is None or message.status != "open":
        return
    kinds = {wait.kind for member in runs.family(tx, run) for wait in waits.of_run(tx, member.id)}
    if kinds & {"review", "event", "timer"}:
        message.due_at = time.time() + timeout
    else:
        message.die("timeout", f"{message.recipient} did not finish within {timeout:g} s.")
        endings.request_cancel(tx, run)
    agent_messages.save(tx, message)
