"""Holds the real service to its eight promises: `python -m bench.promises --operations 100000 --seed 1`."""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from bench.promises.campaign import Campaign
from bench.promises.faults import FAULTS


def run_share(operations, seed, without, has_failed):
    """One campaign, on a service of its own. It stops early once another has failed."""

    def progress(campaign):
        if campaign.done % 500 == 0:
            print(f"Seed {seed}: {campaign.done} operations in {campaign.elapsed:.0f} s", flush=True)
        if campaign.done % 50 == 0 and has_failed.is_set():
            campaign.operations = 0

    campaign = Campaign(operations, seed, without, progress=progress).run()
    if campaign.failure:
        has_failed.set()
        print(f"{campaign.failure}\nSeed {seed} failed at operation {campaign.done}.", flush=True)
    return campaign.counts, campaign.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2, help="campaigns side by side, with seeds counted up from --seed")
    parser.add_argument("--without", choices=FAULTS, help="take the fix for this fault out of the served process")
    options = parser.parse_args()
    share = -(-options.operations // options.jobs)
    counts, seconds, began = Counter(), Counter(), time.monotonic()
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(options.jobs) as pool:
        has_failed = manager.Event()
        seeds = range(options.seed, options.seed + options.jobs)
        for job in [pool.submit(run_share, share, seed, options.without, has_failed) for seed in seeds]:
            made, spent = job.result()
            counts.update(made)
            seconds.update(spent)
        is_broken = has_failed.is_set()
    elapsed = time.monotonic() - began
    for name, count in counts.most_common():
        print(f"{name:<24}{count:>7}{seconds[name]:>8.1f} s")
    print("A check failed; see above." if is_broken else "No promise was broken.")
    print(f"{counts.total()} operations in {elapsed:.0f} s, {counts.total() / elapsed:.1f} a second.")
    return is_broken


if __name__ == "__main__":
    sys.exit(main())
