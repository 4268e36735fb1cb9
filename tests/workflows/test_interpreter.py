"""The interpreter against a plain statement of the rules, on random flows in random orders."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.spec.data.steps import Continued, Ended, RunState, Step, Unfinished, Wait, Waiting
from perdure.spec.version import Version
from perdure.workflows import interpreter


@st.composite
def cases(draw):
    names = [f"n{number}" for number in range(draw(st.integers(1, 7)))]
    nodes, edges, outcomes, passes = {}, [], {"input": "ok"}, []
    for position, name in enumerate(names):
        review = draw(st.booleans())
        nodes[name] = {"review" if review else "reply": "x", "join": draw(st.sampled_from(["any", "any", "all"]))}
        outcomes[name] = draw(st.sampled_from(["ok"] * 4 + ["error"] + ["rejected"] * review))
        for source in draw(st.lists(st.sampled_from(["input", *names[:position]]), min_size=1, max_size=3)):
            kind = "ok" if source == "input" else draw(st.sampled_from(["ok", "ok", outcomes[source], "error"]))
            edges.append({"from": source, "to": name, "outcome": kind})
            passes.append(draw(st.sampled_from([True, True, True, False])))
    shuffled = dict(draw(st.permutations(list(nodes.items()))))
    return names, {"nodes": shuffled, "edges": edges}, outcomes, passes


def fired_by(name, flow, outcomes, passes):
    return [n for n, e in enumerate(flow["edges"]) if (e["from"], e["outcome"]) == (name, outcomes[name]) and passes[n]]


def expected(names, flow, outcomes, passes):
    ran = {"input"}
    for name in names:
        incoming = [(number, edge) for number, edge in enumerate(flow["edges"]) if edge["to"] == name]
        fired = [e["from"] in ran and n in fired_by(e["from"], flow, outcomes, passes) for n, e in incoming]
        plain = [edge["from"] for _, edge in incoming if edge["outcome"] == "ok" and edge["from"] in ran - {"input"}]
        blocked = any("review" in flow["nodes"][source] and outcomes[source] != "ok" for source in plain)
        if not blocked and (all if flow["nodes"][name]["join"] == "all" else any)(fired):
            ran.add(name)
    return ran - {"input"}


@settings(max_examples=400)
@given(case=cases(), data=st.data())
def test_each_node_runs_once_after_its_ancestors_and_exactly_when_the_rules_say(case, data):
    """The state is written out and read back between steps, as continue-as-new does."""
    _, flow, outcomes, passes = case
    version = Version.model_validate({"app": {"name": "a", "flows": {"f": flow}}, "tools": {}})
    plan, run = version.plan("f"), RunState("r", fired_by("input", flow, outcomes, passes))
    flying = [active.step for active in interpreter.begin(plan, run)]
    started, ended, detours = [step.node for step in flying], set(), 6
    while run.active:
        run = msgspec.json.decode(msgspec.json.encode(run), type=RunState)
        waiting = [active.wait.signal for active in run.active.values() if active.wait]
        chosen = data.draw(st.sampled_from([*flying, *waiting]))
        if isinstance(chosen, str):
            flying += [active.step for active in interpreter.wake(run, chosen)]
            continue
        flying.remove(chosen)
        name, detours = chosen.node, detours - 1
        last = Ended(outcome=outcomes[name], fired=fired_by(name, flow, outcomes, passes))
        options = [Continued() if chosen.call is not None else last]
        if detours > 0:
            options += [Unfinished(), Waiting(wait=Wait(chosen.key))]
        if detours > 0 and chosen.call is None:
            tools = [Step("r", name, "t", "t", chosen.round, call) for call in range(data.draw(st.integers(0, 2)))]
            options.append(Continued(calls=tools, then=Step("r", name, "m", "m", chosen.round + 1)))
        result = data.draw(st.sampled_from(options))
        ended |= {name} if isinstance(result, Ended) else set()
        for step in (active.step for active in interpreter.apply(plan, run, chosen.key, result)):
            assert step.call is not None or all(other.node != step.node for other in flying)
            flying.append(step)
            if step.node != name:
                assert version.flows["f"].ancestors[step.node] & set(started) <= ended
                started.append(step.node)
        if chosen.last and isinstance(result, Ended) and result.outcome == "ok" and not result.fired:
            assert not run.active and not run.stopping
    should = expected(*case)
    unhandled = {name for name in should if outcomes[name] == "error" and not fired_by(name, flow, outcomes, passes)}
    assert len(started) == len(set(started)) and flying == []
    if unhandled:
        assert run.failed_node in unhandled and set(started) <= should
    else:
        assert run.failed_node is None and set(started) == ended == should


def test_a_signal_that_comes_before_its_wait_is_not_lost():
    flow = {"nodes": {"a": {"review": "q"}}, "edges": [{"from": "input", "to": "a"}]}
    plan = Version.model_validate({"app": {"name": "a", "flows": {"f": flow}}, "tools": {}}).plan("f")
    (active,) = interpreter.begin(plan, run := RunState("r", [0]))
    assert interpreter.wake(run, "decided") == []
    assert interpreter.apply(plan, run, active.step.key, Waiting(wait=Wait("decided"))) == [active]
