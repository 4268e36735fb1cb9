"""Files claims while workers, the API and Temporal are killed at random, and then audits the books.

python -m bench.chaos [--claims 1000] [--seed 1] [--every 8]
"""

import argparse
import asyncio
import json
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

import aiohttp
import psycopg
from ruamel.yaml import YAML

from bench.processes import Process, insist
from perdure.cli.examples import EXAMPLES
from perdure.runtime.settings import Settings
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.postgres import Postgres
from tests.support import CLEAN_ENVIRONMENT, receipt_pdf

KEY = "chaos-key"
CLIENTS = 6
# For each run that was running at a kill, the time from the kill to its next recorded step.
RESUMED = """
SELECT (SELECT min(created_at) FROM steps WHERE run_id = runs.id AND created_at > %(at)s) - %(at)s
FROM runs WHERE id = ANY(%(runs)s)
"""


def claims_only(folder):
    """The example's claim flow as it is, without the chat and so without the embedding models."""
    app = shutil.copytree(EXAMPLES / "claims", folder / "claims", ignore=shutil.ignore_patterns("knowledge"))
    yaml = YAML()
    spec = yaml.load(app / "app.yaml")
    del spec["chat"], spec["intents"], spec["flows"]["desk"]
    yaml.dump(spec, app / "app.yaml")
    return app


async def file_claim(http, number):
    """Every fifth is over the fast limit, and is approved. Returns the run, once it has ended or needs an operator."""
    cents = number + (100_000 if number % 5 == 0 else 100)

    def form():
        data = aiohttp.FormData({"user": "demo"})
        data.add_field("file", receipt_pdf(f"{cents / 100:.2f}"), filename="receipt.pdf")
        return data

    file = await insist(http, "POST", "/v1/files", f"file {number}", form)
    body = {"flow": "claim", "user": "demo", "input": {"policy_id": "P-1001", "receipt": file["id"]}}
    while True:
        run = await insist(http, "POST", "/v1/runs?wait=true", f"claim {number}", json=body)
        waiting = run["status"] == "waiting"
        reviews = (await insist(http, "GET", f"/v1/reviews?status=open&run_id={run['id']}"))["data"] if waiting else []
        if run["ended_at"] or any(review["kind"] != "approval" for review in reviews):
            return run | {"cents": cents, "asks": [f"{review['kind']} of {review['tool']}" for review in reviews]}
        for review in reviews:
            await insist(http, "POST", f"/v1/reviews/{review['id']}/decision", json={"decision": "approve"})
        await asyncio.sleep(0 if reviews else 0.2)


async def make_chaos(parts, temporal, database, seed, every, kills):
    chance = random.Random(seed)
    while True:
        for name in chance.sample([*parts, "temporal"], len(parts) + 1):
            await asyncio.sleep(chance.uniform(0.5, 1.5) * every)
            kills.append(kill := {"what": name.split()[0], "at": time.time()})
            await temporal.stop() if name == "temporal" else parts[name].kill()
            with psycopg.connect(database) as db:
                kill["runs"] = [id for (id,) in db.execute("SELECT id FROM runs WHERE status = 'running'")]
            await asyncio.shield(temporal.start() if name == "temporal" else parts[name].restart())


def audit(runs, books, database, kills):
    with closing(sqlite3.connect(books)) as db:
        ledger = db.execute("SELECT claim, cents FROM payments").fetchall()
    with psycopg.connect(database) as db:
        (stored,) = db.execute("SELECT count(*) FROM runs").fetchone()
        # The slowest run of each kill, since those on the other worker never stopped.
        gaps = [[gap for (gap,) in db.execute(RESUMED, kill) if gap] for kill in kills if kill["what"] == "worker"]
    slowest = [round(max(each), 1) for each in gaps if each]
    return {
        "claims": len(runs),
        "runs stored": stored,
        "kills": Counter(kill["what"] for kill in kills),
        "outcomes": Counter(", ".join([run["status"], *run["asks"]]) for run in runs),
        "paid twice": sum(count > 1 for count in Counter(claim for claim, _ in ledger).values()),
        "wrong payments": len(set(ledger) - {(run["id"], run["cents"]) for run in runs}),
        "completed unpaid": len({run["id"] for run in runs if run["status"] == "completed"} - dict(ledger).keys()),
        "seconds to resume after a worker kill": {"median": median(slowest or [0]), "each": sorted(slowest)},
    }


async def run_chaos(folder, database, claims, seed, every):
    async with TemporalServer(folder / "temporal", Settings().cache_dir).running() as temporal:
        app, port, kills = claims_only(folder), free_port(), []
        settings = {"TEMPORAL_ADDRESS": temporal.address, "DATABASE_URL": database, "API_KEY": KEY, "DATA_DIR": folder}
        environment = CLEAN_ENVIRONMENT | {f"PERDURE_{name}": str(value) for name, value in settings.items()}
        commands = {"api": ("api", app, "--port", port), "worker 1": ("worker", app), "worker 2": ("worker", app)}
        parts = {name: Process(folder / f"{name}.log", environment, *command) for name, command in commands.items()}
        numbers, runs = iter(range(claims)), []

        async def client(http):
            for number in numbers:
                runs.append(await file_claim(http, number))

        try:
            await asyncio.gather(*(part.ready() for part in parts.values()))
            chaos = asyncio.create_task(make_chaos(parts, temporal, database, seed, every, kills))
            async with aiohttp.ClientSession(
                f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {KEY}"}
            ) as http:
                await asyncio.gather(*(client(http) for _ in range(CLIENTS)))
            if not chaos.cancel():
                chaos.result()
        finally:
            for part in parts.values():
                part.kill()
    return audit(runs, folder / "app" / "books.db", database, kills)


def is_sound(report):
    unfinished = [outcome for outcome in report["outcomes"] if not outcome.startswith(("completed", "waiting"))]
    errors = report["paid twice"] + report["wrong payments"] + report["completed unpaid"]
    return report["claims"] == report["runs stored"] and not errors and not unfinished


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=float, default=8, help="mean seconds from one recovery to the next kill")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Postgres() as new_database:
        found = asyncio.run(run_chaos(Path(name), new_database(), options.claims, options.seed, options.every))
    print(json.dumps(found, indent=2))
    sys.exit(0 if is_sound(found) else 1)
