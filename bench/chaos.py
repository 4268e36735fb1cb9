"""Files claims through kills, freezes, a blocking payment tool and a full disk, and then audits the books.

python -m bench.chaos [--claims 500] [--seed 1] [--every 5] [--freeze 20]

Temporal has its default settings. Filling a disk needs the right to mount a tmpfs, and is left out without it.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import shutil
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
from ruamel.yaml import YAML

from bench.chaos_audit import ANSWER_SECONDS, ModelCall, audit_model_calls, audit_payments, audit_runs, is_sound
from bench.chaos_faults import WORKERS, Chaos
from bench.processes import Process, insist
from perdure.cli.examples import EXAMPLES
from perdure.runtime.settings import Settings
from perdure.spec.values import Json
from perdure.testing import Say, ScriptedModel
from perdure.workers.temporal_server import free_port
from tests.cluster import UntunedTemporal
from tests.postgres import CannotMount, Postgres
from tests.support import CLEAN_ENVIRONMENT, receipt_pdf

KEY = "chaos-key"
CLIENTS = 12
# A run that has neither ended nor asked a person by then is stuck.
STUCK_SECONDS = 120
# After the last claim, the time in which a late answer may still settle the question that its silence raised.
LATE_SECONDS = 8


def chaos_app(folder: Path) -> Path:
    """The example's claim flow with a model call and a slow payment. With no chat, it needs no embedding model."""
    app = Path(shutil.copytree(EXAMPLES / "claims", folder / "claims", ignore=shutil.ignore_patterns("knowledge")))
    (app / "tools.py").rename(app / "example_tools.py")
    shutil.copy(Path(__file__).with_name("chaos_app") / "tools.py", app)
    yaml = YAML()
    spec = yaml.load(app / "app.yaml")
    del spec["chat"], spec["intents"], spec["flows"]["desk"]
    spec["roles"]["assessor"] = {"instructions": "You assess claims."}
    claim = spec["flows"]["claim"]
    claim["nodes"]["assess"] = {"role": "assessor", "with": {"claim": "claim-{{ input.receipt }}"}}
    claim["edges"].remove({"from": "receipt", "to": "rules"})
    claim["edges"] += [{"from": "receipt", "to": "assess"}, {"from": "assess", "to": "rules"}]
    yaml.dump(spec, app / "app.yaml")
    return app


def slow_model(calls: list[ModelCall]) -> ScriptedModel:
    """It knows each worker by its API key."""

    def respond(request: Json) -> Say:
        (claim,) = set(re.findall(r"claim-(\w+)", json.dumps(request["messages"])))
        worker = model.headers[-1]["authorization"].removeprefix("Bearer key of ")
        calls.append(ModelCall(claim, worker, time.time()))
        return Say("This claim looks fine.", pause=ANSWER_SECONDS / 4)

    model = ScriptedModel(respond)
    return model


async def file_claim(http: aiohttp.ClientSession, number: int) -> Json:
    """Every fifth is over the fast limit, and is approved. Returns the run, once it has ended or needs an operator."""
    cents = number + (100_000 if number % 5 == 0 else 100)

    def form() -> aiohttp.FormData:
        data = aiohttp.FormData({"user": "demo"})
        data.add_field("file", receipt_pdf(f"{cents / 100:.2f}"), filename="receipt.pdf")
        return data

    file = await insist(http, "POST", "/v1/files", f"file {number}", form)
    body = {"flow": "claim", "user": "demo", "input": {"policy_id": "P-1001", "receipt": file["id"]}}
    deadline = time.time() + STUCK_SECONDS
    while True:
        run = await insist(http, "POST", "/v1/runs?wait=true", f"claim {number}", json=body)
        reviews = await open_reviews(http, run)
        if run["ended_at"] or any(review["kind"] != "approval" for review in reviews) or time.time() > deadline:
            return run | {"cents": cents, "receipt": file["id"], "asks": []}
        for review in reviews:
            decision = {"decision": "approve", "revision": review["revision"]}
            await insist(http, "POST", f"/v1/reviews/{review['id']}/decision", review["id"], json=decision)
        await asyncio.sleep(0 if reviews else 0.2)


async def open_reviews(http: aiohttp.ClientSession, run: Json) -> list[Json]:
    if run["status"] != "waiting":
        return []
    return list((await insist(http, "GET", f"/v1/reviews?status=open&run_id={run['id']}"))["data"])


async def last_word(http: aiohttp.ClientSession, run: Json) -> Json:
    """The run as it stands once the faults are over."""
    start = time.time()
    while not run["ended_at"] and time.time() < start + (LATE_SECONDS if run["asks"] else STUCK_SECONDS):
        await asyncio.sleep(0.5)
        run = run | await insist(http, "GET", f"/v1/runs/{run['id']}")
        run["asks"] = [f"{review['kind']} of {review['tool']}" for review in await open_reviews(http, run)]
    return run


async def file_claims(url: str, chaos: Chaos, claims: int) -> list[Json]:
    """At least that many, and more until the round of faults that is under way has ended."""
    numbers = itertools.count()
    runs: list[Json] = []

    async def make_faults() -> None:
        await chaos.round()
        while len(runs) + CLIENTS < claims:
            await chaos.round()

    async def client() -> None:
        while not faults.done():
            runs.append(await file_claim(http, next(numbers)))

    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {KEY}"}) as http:
        async with asyncio.TaskGroup() as tasks:
            faults = tasks.create_task(make_faults())
            for _ in range(CLIENTS):
                tasks.create_task(client())
        return await asyncio.gather(*(last_word(http, run) for run in runs))


async def run_chaos(folder: Path, postgres: Postgres, claims: int, seed: int, every: float, freeze: float) -> Json:
    async with AsyncExitStack() as stack:
        try:
            disk = stack.enter_context(postgres.small_disk())
            left_out = {}
        except CannotMount as error:
            disk = None
            left_out = {"left out": f"the full disk, since no tmpfs can be mounted: {error}"}
        database = disk.database if disk else postgres()
        calls: list[ModelCall] = []
        model = stack.enter_context(slow_model(calls))
        temporal = await stack.enter_async_context(UntunedTemporal(folder / "temporal", Settings().cache_dir).running())

        settings = {"TEMPORAL_ADDRESS": temporal.address, "DATABASE_URL": database, "API_KEY": KEY, "DATA_DIR": folder}
        environment = CLEAN_ENVIRONMENT | model.environment | {f"PERDURE_{k}": str(v) for k, v in settings.items()}
        app = chaos_app(folder)
        port = free_port()
        commands = {"api": ("api", app, "--port", port)} | dict.fromkeys(WORKERS, ("worker", app))
        parts = {}
        for name, command in commands.items():
            parts[name] = Process(folder / f"{name}.log", environment | {"OPENAI_API_KEY": f"key of {name}"}, *command)
            stack.callback(parts[name].kill)
        await asyncio.gather(*(part.ready() for part in parts.values()))

        attempts = folder / "app" / "attempts.txt"
        chaos = Chaos(parts, temporal, database, disk, attempts, random.Random(seed), every, freeze)
        runs = await file_claims(f"http://127.0.0.1:{port}", chaos, claims)
        return {
            **audit_runs(runs, database, chaos.faults),
            **({"writes refused by the full disk": disk.refusals} if disk else left_out),
            **audit_payments(runs, folder / "app"),
            **audit_model_calls(runs, calls, chaos.faults),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=500, help="the least number of claims")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=float, default=5, help="mean seconds from one recovery to the next fault")
    parser.add_argument("--freeze", type=float, default=20, help="the most seconds for which a worker is frozen")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        report = asyncio.run(run_chaos(Path(name), postgres, **vars(options)))
    for label, value in report.items():
        print(f"{label}: {json.dumps(value)}")
    print("sound" if is_sound(report) else "NOT SOUND")
    return 0 if is_sound(report) else 1


if __name__ == "__main__":
    sys.exit(main())
