"""Separate API and worker processes under strain.

python -m bench.load cost         the CPU and the disk that a turn takes
python -m bench.load overload     five times capacity from one tenant, beside a quiet one
python -m bench.load burst        750 new conversations in a tenth of a second
python -m bench.load memory       the memory of 20,000 turns
python -m bench.load waiting      the memory of 10,000 runs that wait for a review
python -m bench.load lists        console pages over 100,000 conversations
"""

import argparse
import asyncio
import secrets
import shutil
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import psycopg
from msgspec import structs

from bench.processes import Process
from bench.rig import KEY, ROOT, Front, process
from bench.workload import QUESTION
from perdure.runtime.settings import Settings
from perdure.store import tables
from perdure.store.database import Database
from perdure.store.work.runs import Requester, Run, as_row
from perdure.store.work.threads import Thread
from perdure.workers.temporal_server import TemporalServer, free_port
from tests.postgres import Postgres
from tests.support import CLEAN_ENVIRONMENT

FLOWS = """
  hold: {nodes: {check: {review: desk}}, edges: [{from: input, to: check}]}
"""


@asynccontextmanager
async def serving(database):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        app = shutil.copytree(ROOT / "bench" / "turn_app", folder / "source")
        (app / "app.yaml").write_text((app / "app.yaml").read_text().rstrip() + FLOWS)
        temporal = await stack.enter_async_context(TemporalServer(folder / "temporal", Settings().cache_dir).running())
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        model = await stack.enter_async_context(process("-m", "bench.model_server", **pipes))
        settings = {
            "TEMPORAL_ADDRESS": temporal.address,
            "API_KEY": KEY,
            "DATA_DIR": folder,
            "DATABASE_URL": database or f"sqlite:///{folder}/store.db",
        }
        environment = CLEAN_ENVIRONMENT | {f"PERDURE_{name}": str(value) for name, value in settings.items()}
        environment |= {
            "OPENAI_BASE_URL": (await model.stdout.readline()).decode().strip(),
            "OPENAI_MODEL": "scripted",
            "PYTHONPATH": str(ROOT),
        }
        port = free_port()
        commands = (
            {"api": ("api", app, "--port", port), "worker": ("worker", app)}
            if database
            else {"dev": ("dev", app, "--port", port)}
        )
        parts = {name: Process(folder / f"{name}.log", environment, *command) for name, command in commands.items()}
        for part in parts.values():
            stack.callback(part.kill)
            await part.ready()
        http = aiohttp.ClientSession(
            f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {KEY}"},
            connector=aiohttp.TCPConnector(limit=0),
        )
        yield Front(await stack.enter_async_context(http)), parts, model, settings["DATABASE_URL"]


def megabytes(parts):
    return {name: psutil.Process(part.pid).memory_info().rss // 1_000_000 for name, part in parts.items()}


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


async def in_parallel(count, work, width=32):
    numbers = iter(range(count))

    async def lane():
        for number in numbers:
            await work(number)

    await asyncio.gather(*(lane() for _ in range(width)))


async def offer(front, key, rate, seconds):
    """Sends at a steady rate, whatever comes back. Returns each reply's outcome and milliseconds."""

    async def one(delay):
        await asyncio.sleep(delay)
        started, path = time.perf_counter(), f"/v1/conversations/{secrets.token_hex(8)}/messages"
        async with front.http.post(
            path, json={"content": QUESTION}, headers={"Authorization": f"Bearer {key}"}
        ) as reply:
            outcome = (await reply.json())["status"] if reply.ok or "Retry-After" in reply.headers else "broken"
        return outcome, (time.perf_counter() - started) * 1000

    return await asyncio.gather(*(one(number / rate) for number in range(int(rate * seconds))))


async def cost(front, parts, model, url):
    await in_parallel(32, lambda _: front.conversation(2))
    with psycopg.connect(url, autocommit=True) as db:
        pids = {name: [part.pid] for name, part in parts.items()}
        pids["Postgres"] = [pid for (pid,) in db.execute("SELECT pid FROM pg_stat_activity")]
        pids["Temporal"] = [child.pid for child in psutil.Process().children() if child.name() == "temporal"]

        def spent():
            cpu = {name: sum(map(cpu_seconds, each)) for name, each in pids.items()}
            size = db.execute("SELECT pg_database_size(current_database())").fetchone()[0]
            return {f"{name}, ms of CPU": used * 1000 for name, used in cpu.items()} | {"Store, kB": size / 1000}

        before = spent()
        await in_parallel(400, lambda _: front.conversation(5))
        for name, value in spent().items():
            print(f"| {name} | {(value - before[name]) / 2000:.1f} |")


async def overload(front, parts, model, url):
    quiet = (await front.post("/v1/keys", tenant="quiet", scopes=["chat"]))["key"]
    await in_parallel(32, lambda _: front.conversation(1))
    started = time.perf_counter()
    await in_parallel(320, lambda _: front.conversation(1))
    capacity = 320 / (time.perf_counter() - started)
    print(f"Capacity: {capacity:.1f} turns/s")
    print("| Model | Quiet p95 alone | Quiet p95 beside the flood | The flood's outcomes | Refusal p50 / p99 |")
    for delay in (1, 8):
        model.stdin.write(b"%d\n" % delay)
        alone = await offer(front, quiet, 2, 8)
        beside, flood = await asyncio.gather(offer(front, quiet, 2, 30), offer(front, KEY, 5 * capacity, 30))
        assert {outcome for outcome, _ in alone + beside} == {"completed"}
        calm, strained = (np.quantile([ms for _, ms in each], 0.95) for each in (alone, beside))
        refused = np.quantile([ms for outcome, ms in flood if outcome in (429, 503)] or [0], [0.5, 0.99])
        outcomes, refusal = dict(Counter(outcome for outcome, _ in flood)), f"{refused[0]:.0f} / {refused[1]:.0f} ms"
        print(f"| {delay} s | {calm:.0f} ms | {strained:.0f} ms | {outcomes} | {refusal} |", flush=True)


async def burst(front, parts, model, url):
    for delay in (0, 3):
        model.stdin.write(b"%d\n" % delay)
        outcomes, times = zip(*await offer(front, KEY, 7500, 0.1), strict=True)
        print(f"With a model that takes {delay} s: {dict(Counter(outcomes))}, the last after {max(times) / 1000:.0f} s")


async def memory(front, parts, model, url):
    for done in range(2500, 20_001, 2500):
        await in_parallel(250, lambda _: front.conversation(10))
        print(f"{done} turns: {megabytes(parts)} MB", flush=True)


async def waiting(front, parts, model, url):
    for done in range(2500, 10_001, 2500):
        await in_parallel(2500, lambda _: front.post("/v1/runs?wait=true", flow="hold"))
        print(f"{done} waiting: {megabytes(parts)} MB", flush=True)
    async with front.http.get("/v1/reviews?status=open&limit=1") as reply:
        (oldest,) = (await reply.json())["data"]
    await front.post(f"/v1/reviews/{oldest['id']}/decision", decision="approve")
    await asyncio.sleep(2)
    async with front.http.get(f"/v1/runs/{oldest['run_id']}") as reply:
        print("The oldest, once approved, is", (await reply.json())["status"])


async def lists(front, parts, model, url):
    """The rows are written straight to the store, one turn for each conversation, over the last five days."""
    db, version = (
        await Database.open(url),
        (await front.post("/v1/conversations/real/messages", content=QUESTION))["version"],
    )

    def fill(tx, first):
        threads = [
            Thread(f"t{n}", "conversation", f"c{n}", "default", f"u{n % 5000}", f"t{n}", active_at=time.time() - 4 * n)
            for n in range(first, first + 10_000)
        ]
        runs = [
            Run.new(f"r{t.id}", t, "turn", version, Requester(locale="en", attributes={}), f"{QUESTION} {t.id}", {})
            for t in threads
        ]
        ended = [
            {"number": 1, "status": "completed", "created_at": t.active_at, "ended_at": t.active_at + 1}
            for t in threads
        ]
        tx.insert(tables.threads, *(structs.asdict(t) | {"created_at": t.active_at} for t in threads))
        tx.insert(tables.runs, *(as_row(run) | end for run, end in zip(runs, ended, strict=True)))

    for first in range(0, 100_000, 10_000):
        await db.write_bulk(fill, first)
    await db.close()
    deep = f"{time.time() - 390_000}_t"
    for page in (
        "conversations",
        f"conversations?cursor={deep}",
        "conversations?q=t99999",
        "conversations?status=waiting",
        "conversations/real",
        "runs",
        "reviews",
        "?window=1h",
        "?window=7d",
        "versions",
    ):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            async with front.http.get(f"/console/{page}".replace("/?", "?"), raise_for_status=True) as reply:
                await reply.read()
            times.append((time.perf_counter() - started) * 1000)
        print(f"| {page} | {np.median(times):.0f} ms |")


async def main(measure, database):
    async with serving(database) as running:
        await measure(*running)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cost", "overload", "burst", "memory", "waiting", "lists"])
    parser.add_argument("--embedded", action="store_true", help="one `perdure dev` process on SQLite instead")
    options = parser.parse_args()
    with Postgres() as postgres:
        asyncio.run(main(globals()[options.what], None if options.embedded else postgres()))
