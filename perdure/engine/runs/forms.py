"""Taking a flow up again in the turn that answers its question."""

from collections.abc import Collection

from msgspec import structs

from perdure.engine.journal import writing
from perdure.spec.data.forms import FormAnswer
from perdure.spec.nodes import PublishNode, RememberNode, ReviewNode, StartNode
from perdure.spec.version import Version
from perdure.store import tables as t
from perdure.store.transaction import AnyRow, Tx
from perdure.store.work import effects, runs, steps
from perdure.store.work.runs import Run


def _finished(tx: Tx, asker: Run) -> list[AnyRow]:
    return [step for step in steps.in_full(tx, asker.id) if step.outcome not in (None, "asked")]


def _changes_things(version: Version, flow: str, name: str, started: Collection[str] = ()) -> bool:
    """Whether the node, or a flow that it runs or starts, may. `started` are the flows already looked into."""
    others = version.flows[flow].nodes.keys() - {name}
    if any(version.tools[tool].effect != "read" for tool in version.tools_of(flow, others)):
        return True
    nodes = list(version.within(flow, others))
    fresh = {node.start for node in nodes if isinstance(node, StartNode)} - set(started)
    return any(isinstance(node, PublishNode | RememberNode) for node in nodes) or any(
        _changes_things(version, other, inner, {*started, *fresh})
        for other in fresh
        for inner in version.flows[other].nodes
    )


def _asks_consent(version: Version, flow: str, name: str) -> bool:
    others = version.flows[flow].nodes.keys() - {name}
    has_review = any(isinstance(node, ReviewNode) for node in version.within(flow, others))
    return has_review or any(version.tools[tool].approval for tool in version.tools_of(flow, others))


def _is_for_one_use(tx: Tx, asker: Run, version: Version) -> bool:
    """Whether an approval or an effect came before the question, and an effect may follow it."""
    flow = asker.flow
    ends = steps.node_ends(tx, asker.id)
    behind = [end.node for end in ends if end.outcome != "asked"]
    ahead = version.flows[flow].reachable([end.node for end in ends if end.outcome == "asked"])
    is_earned = any(_asks_consent(version, flow, name) or _changes_things(version, flow, name) for name in behind)
    return is_earned and any(_changes_things(version, flow, name) for name in ahead)


def may_answer(tx: Tx, run: Run, asker: Run, version: Version) -> bool:
    """Whether this turn may build on what the asking turn has done.

    One approval or one charge pays out once, so it stays with its conversation and no fork spends it again. And no
    turn builds on work that was done with more permission than its own caller has.
    """
    if asker.thread_id != run.thread_id and _is_for_one_use(tx, asker, version):
        return False
    nodes = [step.node for step in _finished(tx, asker)]
    roles = set[str]().union(*(version.roles_behind(asker.flow, name) for name in nodes))
    return all(min(version.level_of(role), asker.requester.level) <= run.requester.level for role in roles)


def carry_over(tx: Tx, run: Run, asker: Run, answer: FormAnswer) -> None:
    """Makes a turn the next part of the one that asked: same version, with what that one finished."""
    with writing(tx, run) as journal:
        if runs.get(tx, run.id).context.form is not None:
            return
        done = _finished(tx, asker)
        carried = {"run_id": run.id, "usage": None, "trace": None, "started_at": 0}
        tx.insert(t.steps, *(step._asdict() | carried | {"key": f"{step.node}/0"} for step in done))
        if asker.thread_id == run.thread_id:
            # So that they are undone or reported if the rest of the flow fails, and not repeated if it is retried.
            effects.move(tx, asker.id, run.id)
            tx.run(t.runs.update().where(t.runs.c.parent_id == asker.id).values(parent_id=run.id))
            answer = structs.replace(answer, carried={step.node: asker.first_ran(step.key) for step in done})
            journal.change(restored=asker.progress.restored)
        journal.change(form=answer, flow=asker.flow, version=asker.version)
