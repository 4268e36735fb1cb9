import asyncio

from bench.chaos import is_sound, run_chaos


def test_no_claim_is_lost_or_paid_twice_while_processes_are_killed(tmp_path, new_postgres):
    report = asyncio.run(run_chaos(tmp_path, new_postgres(), claims=100, seed=1, every=1))
    assert is_sound(report), report
    assert report["kills"].keys() == {"api", "worker", "temporal"}
