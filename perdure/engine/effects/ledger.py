"""Whether an effect may run: one state machine over the ledger.

A row is committed before a tool is called. A `once` tool is called again only as a new generation, and a new
generation begins only when every earlier one is `spent`.
"""

import time
from typing import Literal

from perdure.engine.journal import Journal, writing
from perdure.engine.reviews import transitions
from perdure.engine.runs import waits
from perdure.spec.data.replies import EffectReport
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.data.reviews import Comment, Kind
from perdure.spec.data.steps import UNDO
from perdure.spec.values import Json, digest
from perdure.store import backups, tables
from perdure.store.access import audit
from perdure.store.transaction import Tx, new_id
from perdure.store.work import effects, reviews, runs, threads
from perdure.store.work.effects import UNKNOWN, Effect, State
from perdure.store.work.reviews import Review
from perdure.store.work.runs import Run

# Appended to a step's key for a call that a person has allowed beside one that stands.
FURTHER_CALL = "+"
Event = Literal["succeed", "refuse", "fail", "end_unanswered", "allow_repeat", "undo", "keep"]
_SETTLING: dict[Event, State] = {"succeed": "succeeded", "refuse": "refused", "fail": "failed", "allow_repeat": "spent"}
# An event that a state does not list changes nothing. A late success is believed over any word that it had failed.
TRANSITIONS: dict[State, dict[Event, State]] = {
    "started": _SETTLING | {"end_unanswered": "unanswered"},
    "unanswered": _SETTLING,
    "doubted": _SETTLING,
    "refused": _SETTLING,
    "failed": _SETTLING,
    "succeeded": {"undo": "undone", "keep": "kept"},
    "undone": {"allow_repeat": "spent"},
    "kept": {},
    "spent": {"succeed": "succeeded"},
}
_REPORTED: dict[State, Literal["stands", "undone", "unknown"]] = {
    **dict.fromkeys(UNKNOWN, "unknown"),
    "succeeded": "stands",
    "kept": "stands",
    "undone": "undone",
}
# Whatever the person wrote stays on the review, since a customer may read this.
_RULED_OUT = failure("tool_failed", "A person checked, and found that the call had no effect.")


def live(generations: list[Effect]) -> Effect | None:
    """The generation that decides the step. With none, the next may begin."""
    return next((effect for effect in generations if effect.state != "spent"), None)


def takes_effects(run: Run, key: str) -> bool:
    """A run that is stopping takes only undos."""
    return not run.has_ended if key.startswith(f"{UNDO}:") else not run.halted


def begin(tx: Tx, run: Run, effect: Effect) -> Effect | None:
    """The new row, for exactly one caller. That caller may call the tool if the row is `started`."""
    with writing(tx, run):
        earlier = effects.of_step(tx, run.id, effect.key)
        if not takes_effects(run, effect.key) or live(earlier) or effect.generation != len(earlier):
            return None
        if run.progress.restored and not effect.repeatable and not _begun_since_restore(tx, earlier):
            effect.state = "doubted"
            effect.deadline = time.time()
        effects.insert_new(tx, run, effect)
        _audit(tx, run, effect, "started")
        return effect


def _begun_since_restore(tx: Tx, generations: list[Effect]) -> bool:
    """If so, a person has already been asked what happened after the backup."""
    return bool(generations) and generations[-1].created_at > backups.restored_at(tx)


def advance(tx: Tx, seen: Effect, event: Event, result: ToolResult | None = None) -> Effect:
    """The only way in which a row changes. Returns it as it then stands."""
    run = runs.get(tx, seen.run_id)
    threads.lock(tx, run.thread_id)
    effect = effects.reloaded(tx, seen)
    if state := TRANSITIONS[effect.state].get(event):
        effect.state = state
        effect.result = result or effect.result
        effects.change(tx, effect, state=state, result=effect.result)
        for member in runs.lineage(tx, runs.get(tx, run.id)):
            if member.has_ended:
                tx.update(tables.runs, member.id, effects=report(tx, member))
    return effect


def answered(tx: Tx, run: Run, seen: Effect, result: ToolResult, refused: bool) -> Effect:
    """Records what the tool said. A late answer also settles the review that its silence opened."""
    succeeded = result["status"] == "success"
    effect = advance(tx, seen, "succeed" if succeeded else "refuse" if refused else "fail", result)
    effects.change(tx, effect, deadline=0)
    _audit(tx, run, effect, "ended", result["status"])
    if review := reviews.find(tx, _draft(run, effect).id):
        with writing(tx, run) as journal:
            _tell_reviewers(journal, review, result)
    return effect


def _tell_reviewers(journal: Journal, review: Review, result: ToolResult) -> None:
    succeeded = result["status"] == "success"
    if review.status == "open":
        comment = "The tool answered after its time was up."
        decision = transitions.automatic("done" if succeeded else "failed", comment, result.get("data"))
        transitions.conclude(journal, review, decision)
    else:
        text = f"The tool answered after this was decided: the call {'took' if succeeded else 'had no'} effect."
        review.comments.append(Comment(new_id(), "Perdure", text, time.time()))
        reviews.save(journal.tx, review)


def ended_unanswered(tx: Tx, run: Run, seen: Effect) -> Effect:
    _audit(tx, run, seen, "ended", "unknown")
    return advance(tx, seen, "end_unanswered")


def follow_verdict(tx: Tx, review: Review) -> None:
    """Applies a person's word on an unknown outcome."""
    run = runs.get(tx, review.run_id)
    for effect in effects.of_run(tx, run.id):
        if effect.state in UNKNOWN and _draft(run, effect).id == review.id:
            if review.status == "done":
                advance(tx, effect, "succeed", success(review.decisions[-1].result))
            elif review.status == "failed":
                advance(tx, effect, "fail", _RULED_OUT)
            elif review.status == "retry":
                advance(tx, effect, "allow_repeat")


def _audit(tx: Tx, run: Run, effect: Effect, event: str, status: str | None = None) -> None:
    facts = {"run_id": effect.run_id, "step": effect.key, "generation": effect.generation, "tool": effect.tool}
    facts |= {"arguments_digest": digest(effect.run_id, effect.arguments)} | ({"status": status} if status else {})
    audit.note(tx, run.tenant, f"{'undo' if effect.is_undo else 'effect'}.{event}", None, **facts)


def _draft(run: Run, effect: Effect) -> Review:
    kind: Kind = "undo_failed" if effect.is_undo else "outcome_unknown"
    review = transitions.draft(
        run, effect.key, kind, effect.queue, effect.arguments, effect.generation, tool=effect.tool
    )
    review.node = review.node.removeprefix(f"{UNDO}:")
    return review


def question(journal: Journal, effect: Effect, reason: str, returns: Json | None = None) -> Review:
    draft = _draft(journal.run, effect)
    draft.reason = reason
    draft.schema = returns
    return transitions.ensure(journal, draft)


def is_questioned(tx: Tx, run: Run, effect: Effect) -> bool:
    return reviews.find(tx, _draft(run, effect).id) is not None


def outcome(tx: Tx, waiter: Run, key: str, seen: Effect, reason: str, returns: Json | None) -> Effect | Review:
    """The effect once its outcome is known. Until then its open review, with the step `key` of `waiter` parked."""
    with writing(tx, runs.get(tx, seen.run_id)) as journal:
        if (effect := effects.reloaded(tx, seen)).state not in UNKNOWN:
            return effect
        review = question(journal, effect, reason, returns)
    if review.status != "open":
        follow_verdict(tx, review)
        return effects.reloaded(tx, effect)
    with writing(tx, waiter) as journal:
        waits.park(journal, key, "review", review.id)
    return review


def _of_family(tx: Tx, run: Run) -> list[Effect]:
    """Of the run and its sub-flows, oldest first."""
    found = (effect for member in runs.family(tx, run) for effect in effects.of_run(tx, member.id))
    return sorted(
        (effect for effect in found if not (effect.is_undo or effect.wraps)), key=lambda effect: effect.created_at
    )


def next_to_undo(tx: Tx, run: Run) -> Effect | None:
    """The newest effect that happened or may have, and has yet to be undone."""
    due = [effect for effect in _of_family(tx, run) if effect.undoable and effect.state in (*UNKNOWN, "succeeded")]
    return due[-1] if due else None


def prolong(tx: Tx, effect: Effect, deadline: float) -> None:
    effect.deadline = deadline
    effects.change(tx, effect, deadline=deadline)


def standing(tx: Tx, run: Run) -> list[Effect]:
    """What the run and its sub-flows have done, or may have, that has not been undone."""
    return [effect for effect in _of_family(tx, run) if _REPORTED.get(effect.state) in ("stands", "unknown")]


def report(tx: Tx, run: Run) -> list[EffectReport]:
    return [{"tool": e.tool, "status": _REPORTED[e.state]} for e in _of_family(tx, run) if e.state in _REPORTED]
