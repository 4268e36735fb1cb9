"""What an operator does to work under way: pause, retry, fork, and take over."""

from collections.abc import Sequence

from msgspec import structs
from sqlalchemy import select

from perdure.spec.errors import Conflict
from perdure.spec.messages import Message
from perdure.spec.values import Json, digest
from perdure.spec.version import Version
from perdure.store import effects, inbox, lifecycle, notes, runs, steps, threads, waits, workspaces
from perdure.store import tables as t
from perdure.store.endings import add_notice, request_cancel
from perdure.store.journal import writing
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx, new_id, ownership


def set_paused(tx: Tx, thread: Thread, paused: bool) -> None:
    """Steps that are under way finish. No other begins, here or in a sub-flow, until the thread is resumed."""
    threads.lock(tx, thread.id)
    run = runs.first_open(tx, thread.id)
    if thread.kind == "conversation":
        tx.update(t.threads, thread.id, paused=paused)
    for member in runs.family(tx, run) if run else ():
        tx.update(t.runs, member.id, paused=paused)
        if not paused:
            waits.wake(tx, f"pause {member.id}", "resume")
    if run and not paused:
        inbox.post(tx, thread, "message", run.id)


def take_over(tx: Tx, thread: Thread, person: str) -> None:
    """Stops the agent's turn. From now on, messages are recorded and left for the person to answer."""
    threads.lock(tx, thread.id)
    holder = threads.get(tx, thread.id).held_by
    if holder not in (None, person):
        raise Conflict("claimed", f"{holder} has taken over this conversation.")
    tx.update(t.threads, thread.id, held_by=person, form=None)
    if holder is None and (run := runs.first_open(tx, thread.id)) and run.execution:
        request_cancel(tx, run)


def _require_holder(tx: Tx, thread: Thread, *allowed: str | None) -> None:
    threads.lock(tx, thread.id)
    if (holder := threads.get(tx, thread.id).held_by) not in allowed:
        cause = f"{holder} has taken over this conversation." if holder else "Take the conversation over first."
        raise Conflict("not_taken_over", cause)


def hand_back(tx: Tx, thread: Thread, person: str, force: bool) -> None:
    if not force:
        _require_holder(tx, thread, person, None)
    tx.update(t.threads, thread.id, held_by=None)


def reply_as_person(tx: Tx, thread: Thread, person: str, text: str) -> None:
    _require_holder(tx, thread, person)
    add_notice(tx, thread, Message("assistant", "notice", person, text, {"from": "person"}))


def retry(tx: Tx, run: Run, version: Version) -> None:
    threads.lock(tx, run.thread_id)
    run = runs.get(tx, run.id)
    if run.status != "failed":
        raise Conflict("not_failed", f"Only a failed run can be retried, and this one is {run.status}.")
    if run.parent_id:
        raise Conflict("is_sub_flow", f"This is a sub-flow. Retry run {run.root_id}, which it belongs to.")
    if runs.last(tx, run.thread_id).id != run.id:
        raise Conflict("turn_overtaken", "The conversation has moved on. Send the message again, or fork.")
    if any(member.ended_at is None for member in runs.family(tx, run)):
        raise Conflict("still_ending", "A sub-flow of this run is still being cancelled. Try again shortly.")
    _rewind(tx, run, version)
    lifecycle.requeue(tx, run)


def _rewind(tx: Tx, run: Run, version: Version) -> bool:
    """Forgets the steps that failed or were undone, and those built on them. The ledger keeps all that stands.

    False if the run had completed, and none of its work was undone.
    """
    flow, recorded = version.flows[run.flow], steps.in_full(tx, run.id)
    stale = {str(child.parent_key) for child in runs.children(tx, run.id) if _rewind(tx, child, version)}
    if run.status != "completed":
        stale |= {step.key for step in recorded if step.outcome == "error" and not step.result.get("fired")}
    ledger = [effect for effect in effects.of_run(tx, run.id) if not effect.is_undo and not effect.spent]
    stale |= {effect.key for effect in ledger if effect.undo == "done"}
    if run.status == "completed" and not stale:
        return False
    for effect in ledger:
        if effect.key in stale and effect.result and (effect.undo == "done" or effect.result["status"] != "success"):
            effects.change(tx, effect, spent=True)
    redone = {key.partition("/")[0] for key in stale}
    # A role's rounds stand: other answers would make other calls, under the keys of the earlier ones.
    kinds = {name: node.kind for name, node in flow.nodes.items() if node.kind != "role" or node.repeats}
    after = {
        name for name, kind in kinds.items() if kind != "ask" and (name in redone or flow.ancestors[name] & redone)
    }
    steps.forget(tx, run.id, stale | {step.key for step in recorded if step.node in after})
    tx.update(t.runs, run.id, redo=True)
    return True


def fork(tx: Tx, source: Thread, last: Run, name: str, request_id: str) -> Thread:
    """A new conversation with the transcript up to the end of `last`. Only text is copied, so no effect can repeat."""
    if last.ended_at is None:
        raise Conflict("turn_open", f"Turn {last.number} has not ended, so there is nothing to fork from yet.")
    thread = threads.find_or_begin(tx, source.tenant, "conversation", name, source.owner)
    threads.lock(tx, thread.id)
    kept = [run for run in runs.of_thread(tx, source.id) if run.number <= last.number]
    ids = {run.id: digest(request_id, run.id) for run in kept}
    if runs.find(tx, ids[last.id]):
        return thread
    if runs.counts(tx, thread.id)[0]:
        raise Conflict("name_taken", f"There is already a conversation {name!r}.")
    place: Json = {"thread_id": thread.id, "conversation": name, "origin": name, "usage": None, "tokens": 0}
    copies = [structs.asdict(run) | place | {"id": ids[run.id], "root_id": ids[run.id]} for run in kept]
    # A failed turn is copied as cancelled: retrying the copy would start again without the original's ledger.
    tx.insert(t.runs, *(copy | {"status": copy["status"].replace("failed", "cancelled")} for copy in copies))
    said = tx.rows(select(t.messages).where(t.messages.c.thread_id == source.id).order_by(t.messages.c.seq))
    rows = [row._asdict() | {"thread_id": thread.id, "run_id": ids[row.run_id]} for row in said if row.run_id in ids]
    tx.insert(t.messages, *rows)
    workspaces.copy(tx, source, thread)
    asked = [step.output["form"] for step in steps.node_ends(tx, last.id) if step.outcome == "asked"]
    known = notes.for_fork(
        source.notes or {}, last.notes or {}, max((row.seq for row in said if row.run_id in ids), default=0)
    )
    tx.update(t.threads, thread.id, locale=source.locale, form=asked[0] if asked else None, notes=known)
    return thread


def seed(tx: Tx, thread: Thread, like: Run, history: Sequence[tuple[str, str]]) -> None:
    """Gives a new conversation the turns that its client says came before."""
    threads.lock(tx, thread.id)
    if runs.counts(tx, thread.id)[0]:
        return
    turns: list[tuple[Run, list[Message]]] = []
    for role, text in history:
        if role == "user":
            ended: Json = {"number": len(turns) + 1, "input": text, "status": "completed", "ended_at": like.created_at}
            turns.append(
                (
                    structs.replace(like, id=(id := new_id()), root_id=id, **ended),
                    [Message("user", "input", like.owner, text)],
                )
            )
        elif turns:
            turns[-1][1].append(Message("assistant", "reply", "client", text))
    tx.insert(t.runs, *(structs.asdict(run) for run, _ in turns))
    said = [
        {"run_id": run.id, "type": message.type, "body": message} for run, messages in turns for message in messages
    ]
    tx.insert(
        t.messages, *(row | {"thread_id": thread.id, "seq": seq} | ownership(like) for seq, row in enumerate(said, 1))
    )


def continue_form(tx: Tx, run: Run, asker: Run, form: Json) -> None:
    """Makes a turn the next part of the one that asked: same version, with what that one finished carried over."""
    with writing(tx, run) as journal:
        if runs.get(tx, run.id).form is not None:
            return
        journal.change(form=form, flow=asker.flow, version=asker.version)
        done = [step for step in steps.in_full(tx, asker.id) if step.outcome not in (None, "asked")]
        carried = {"run_id": run.id, "usage": None, "trace": None, "started_at": 0}
        tx.insert(t.steps, *(step._asdict() | carried | {"key": f"{step.node}/0"} for step in done))
        if asker.thread_id == run.thread_id:
            # So that they are undone if the rest of the flow fails.
            undoable = t.effects.update().where(t.effects.c.run_id == asker.id, t.effects.c.undo == "due")
            tx.run(undoable.values(run_id=run.id))
            tx.run(t.runs.update().where(t.runs.c.parent_id == asker.id).values(parent_id=run.id))
