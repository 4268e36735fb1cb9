"""Compares the cost of orchestrating a turn, through HTTP.

python -m bench.turns [--rounds 3] [--only NAME]
"""

import argparse
import asyncio
import secrets
import time
from collections import defaultdict
from statistics import median

from bench.rig import ROOT, rig

SYSTEMS = {
    "Perdure": ("-m", "perdure", "dev", str(ROOT / "bench" / "turn_app")),
    "OpenAI Agents on Temporal": ("-m", "bench.peers.agents_server"),
    "The same, with local activities": ("-m", "bench.peers.agents_server", "--local"),
}
CONVERSATIONS, TURNS = 32, 5


async def measure(shared, command):
    async with shared.serving(*command) as front:
        await asyncio.gather(*(front.conversation(2) for _ in range(8)))
        started = time.perf_counter()
        await asyncio.gather(*(front.conversation(TURNS) for _ in range(CONVERSATIONS)))
        rate = CONVERSATIONS * TURNS / (time.perf_counter() - started)
        name = secrets.token_hex(8)
        times = await front.conversation(40, name)
        return {
            "Turns/s": rate,
            "Turns 1-10, ms": median(times[:10]),
            "Turns 36-40, ms": median(times[-5:]),
            "History after 40, kB": await shared.history_bytes(name) / 1000,
        }


async def main(rounds, only):
    figures = defaultdict(lambda: defaultdict(list))
    systems = {name: command for name, command in SYSTEMS.items() if only in name}
    async with rig() as shared:
        # Round by round, so that a slow spell of the machine falls on every system.
        for _ in range(rounds):
            for name, command in systems.items():
                for column, value in (await measure(shared, command)).items():
                    figures[name][column].append(value)
    columns = list(next(iter(figures.values())))
    print(f"| System | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in figures.items():
        print(f"| {name} |", *(f"{median(v):.0f} ({min(v):.0f}-{max(v):.0f}) |" for v in row.values()))
    for name in list(figures)[1:]:
        ratio = median(figures["Perdure"]["Turns/s"]) / median(figures[name]["Turns/s"])
        print(f"Throughput against {name!r}: {ratio:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the systems whose names hold this")
    options = parser.parse_args()
    asyncio.run(main(options.rounds, options.only))
