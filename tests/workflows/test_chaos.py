import asyncio
import warnings

import pytest

from bench.chaos import run_chaos
from bench.chaos_audit import ModelCall, audit_model_calls, is_sound
from bench.chaos_faults import Fault


def test_no_claim_is_lost_or_paid_twice_and_no_answer_bought_twice_through_every_fault(tmp_path, new_postgres):
    report = asyncio.run(run_chaos(tmp_path, new_postgres, claims=1, seed=1, every=1, freeze=20))
    print(report)
    assert is_sound(report), report
    assert report["kills"].keys() == {"api", "worker", "temporal"}
    assert report["seconds frozen"] and report["attempts that blocked past the timeout"]
    assert report["outcomes"]["completed"] > report["claims"] / 2
    if "left out" in report:
        warnings.warn(f"The chaos run left out {report['left out']}", stacklevel=1)
    else:
        assert report["writes refused by the full disk"]


@pytest.mark.parametrize(
    ("faults", "repeated"),
    [
        ([Fault("kill", "worker 1", 101)], 0),
        ([Fault("freeze", "worker 1", 101, 119), Fault("kill", "worker 1", 120)], 0),
        ([], 1),
        ([Fault("kill", "worker 2", 101)], 1),
        ([Fault("kill", "temporal", 101)], 1),
        ([Fault("freeze", "worker 1", 101, 119)], 1),
        ([Fault("full disk", "postgres", 101, 105)], 1),
        ([Fault("kill", "worker 1", 90)], 1),
        ([Fault("kill", "worker 1", 120)], 1),
        ([Fault("freeze", "worker 1", 101, 130), Fault("kill", "worker 1", 131)], 1),
    ],
)
def test_only_a_kill_that_cut_a_model_call_off_excuses_its_repeat(faults, repeated):
    calls = [ModelCall("a", "worker 1", 100), ModelCall("b", "worker 1", 100), ModelCall("a", "worker 2", 125)]
    assert audit_model_calls([], calls, faults)["model calls repeated"] == repeated
