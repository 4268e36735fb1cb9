"""The verdict of the chaos run, from the insurer's books and the model server's own record."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import psycopg

from bench.chaos_faults import WORKERS, Fault
from perdure.spec.values import Json

# Well past the second after which a step is handed to a regular activity.
ANSWER_SECONDS = 2
# The time that a healthy worker on a busy machine may need to store an answer.
STORING_SECONDS = 3
# The server may read a request a moment after its sender has died.
READING_SECONDS = 0.5
# For each run that was running at a kill, the time from the kill to its next recorded step.
RESUMED = """
SELECT (SELECT min(created_at) FROM steps WHERE run_id = runs.id AND created_at > %(at)s) - %(at)s
FROM runs WHERE id = ANY(%(runs)s)
"""
ERRORS = ("paid twice", "wrong payments", "completed unpaid", "completed with no model call", "model calls repeated")


@dataclass
class ModelCall:
    # The id of the claim's receipt.
    claim: str
    worker: str
    at: float


def was_cut_off(call: ModelCall, repeat: ModelCall, faults: list[Fault]) -> bool:
    """Whether the call's own worker was killed before the repeat, and before it had time to store the answer."""
    for kill in faults:
        if (kill.kind, kill.target) == ("kill", call.worker) and call.at - READING_SECONDS < kill.start < repeat.at:
            hindrances = [f for f in faults if f.kind == "full disk" or (f.kind, f.target) == ("freeze", call.worker)]
            hindered = sum(max(0, min(f.end, kill.start) - max(f.start, call.at)) for f in hindrances)
            return kill.start - call.at - hindered < ANSWER_SECONDS + STORING_SECONDS
    return False


def audit_model_calls(runs: list[Json], calls: list[ModelCall], faults: list[Fault]) -> Json:
    ordered = sorted(calls, key=lambda call: (call.claim, call.at))
    repeats = [(call, repeat) for call, repeat in pairwise(ordered) if call.claim == repeat.claim]
    cut_off = sum(was_cut_off(call, repeat, faults) for call, repeat in repeats)
    completed = {run["receipt"] for run in runs if run["status"] == "completed"}
    return {
        "model calls": len(calls),
        "model calls cut off by a kill": cut_off,
        "model calls repeated": len(repeats) - cut_off,
        "completed with no model call": len(completed - {call.claim for call in calls}),
    }


def audit_payments(runs: list[Json], app_data: Path) -> Json:
    with closing(sqlite3.connect(app_data / "books.db")) as db:
        ledger = db.execute("SELECT claim, cents FROM payments").fetchall()
    attempts = (app_data / "attempts.txt").read_text()
    return {
        "payment attempts": attempts.count("\n"),
        "attempts that blocked past the timeout": attempts.count("blocks"),
        "payments": len(ledger),
        "paid twice": sum(count > 1 for count in Counter(claim for claim, _ in ledger).values()),
        "wrong payments": len(set(ledger) - {(run["id"], run["cents"]) for run in runs}),
        "completed unpaid": len({run["id"] for run in runs if run["status"] == "completed"} - dict(ledger).keys()),
    }


def audit_runs(runs: list[Json], database: str, faults: list[Fault]) -> Json:
    kills = [fault for fault in faults if fault.kind == "kill"]
    with psycopg.connect(database) as db:
        ((stored,),) = db.execute("SELECT count(*) FROM runs")
        gaps = [
            [gap for (gap,) in db.execute(RESUMED, {"at": kill.start, "runs": kill.runs}) if gap]
            for kill in kills
            if kill.target in WORKERS
        ]
    # The slowest run of each kill, since those on the other worker never stopped.
    slowest = sorted(round(max(each), 1) for each in gaps if each)
    return {
        "claims": len(runs),
        "runs stored": stored,
        "outcomes": Counter(_outcome(run) for run in runs),
        "kills": Counter(kill.target.split()[0] for kill in kills),
        "seconds to resume after a worker kill": {"median": round(median(slowest or [0]), 1), "each": slowest},
        "seconds frozen": _lengths(faults, "freeze"),
        "seconds of full disk": _lengths(faults, "full disk"),
    }


def _outcome(run: Json) -> str:
    if run["status"] == "waiting" and run["asks"]:
        return f"asks a person: {', '.join(run['asks'])}"
    return f"{run['status']}: {run['error']['code']}" if run["error"] else str(run["status"])


def _lengths(faults: list[Fault], kind: str) -> list[float]:
    return [round(fault.end - fault.start, 1) for fault in faults if fault.kind == kind]


def is_sound(report: Json) -> bool:
    unfinished = [name for name in report["outcomes"] if name != "completed" and not name.startswith("asks a person")]
    return report["claims"] == report["runs stored"] and not any(report[name] for name in ERRORS) and not unfinished
