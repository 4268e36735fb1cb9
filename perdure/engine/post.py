"""Delivering messages between roles, and giving up on those that take too long."""

import time
from collections.abc import Sequence

from perdure.engine import endings, subflows
from perdure.spec.abilities import Messaging
from perdure.spec.notes import MessageOrigin
from perdure.store import letters, runs, threads, waits
from perdure.store.journal import writing
from perdure.store.letters import Letter
from perdure.store.runs import Run
from perdure.store.transaction import Tx


def _deliver(tx: Tx, sender: Run, key: str, position: int, letter: Letter, limits: Messaging, level: int) -> None:
    letters.judge(tx, letter, limits)
    letters.save(tx, letter)
    if letter.status == "open":
        origin = MessageOrigin(type=letter.type, sender=letter.sender, hops=letter.hops, chain=letter.chain)
        recipient, attached = str(letter.recipient), letter.kind != "publish"
        subflows.offspring(tx, sender, key, position, recipient, letter.data, attached, subflows.Sent(origin, level))


def publish(tx: Tx, sender: Run, key: str, drafts: Sequence[Letter], limits: Messaging) -> None:
    """Each recipient runs on its own."""
    for position, letter in enumerate(drafts):
        if letters.find(tx, letter.id) is None:
            _deliver(tx, sender, key, position, letter, limits, sender.requester.level)


def call(
    tx: Tx, sender: Run, key: str, position: int, letter: Letter, limits: Messaging, level: int
) -> Run | Letter | None:
    """The recipient's run once it has ended, or the letter if it is dead. Until then None, with the step parked."""
    with writing(tx, sender) as journal:
        child, sent = runs.find(tx, letter.id), letters.find(tx, letter.id)
        if child is None or child.progress.redo:
            if sender.halted:
                return None
            _deliver(tx, sender, key, position, letter, limits, level)
            if letter.status == "dead":
                return letter
        elif child.progress.ended_at is not None:
            return sent if sent and sent.reason == "timeout" else child
        waits.park(journal, key, "flow", f"flow {sender.id} {key}")
        return None


def expire(tx: Tx, seen: Letter, timeout: float) -> None:
    run = runs.get(tx, seen.id)
    threads.lock(tx, run.thread_id)
    if (letter := letters.find(tx, seen.id)) is None or letter.status != "open":
        return
    kinds = {wait.kind for member in runs.family(tx, run) for wait in waits.of_run(tx, member.id)}
    if kinds & {"review", "event", "timer"}:
        letter.due_at = time.time() + timeout
    else:
        letter.die("timeout", f"{letter.recipient} did not finish within {timeout:g} s.")
        endings.request_cancel(tx, run)
    letters.save(tx, letter)
