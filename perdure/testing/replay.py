"""Running exported cases against an app: the real interpreter, with the outside world answering from the case."""

import asyncio
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast
from unittest import mock

import msgspec
from msgspec import DecodeError

from perdure.engine import cases
from perdure.engine.journal import writing
from perdure.engine.reviews import transitions
from perdure.engine.runs import endings, external_events, lifecycle, waits
from perdure.runtime.loader import Loaded
from perdure.runtime.services import Services
from perdure.runtime.shared_modules import loaded_in_program
from perdure.spec.data.cases import Case, RecordedReview, RecordedRun
from perdure.spec.data.reviews import Decision
from perdure.spec.errors import Fault
from perdure.spec.values import decode, normalized
from perdure.spec.version import Version
from perdure.store.transaction import Tx, new_id
from perdure.store.work import reviews, runs, threads
from perdure.store.work.reviews import Review
from perdure.store.work.runs import Requester, Run
from perdure.testing.differences import Difference, compare
from perdure.testing.harness import serve
from perdure.testing.recorded import Recording, every_run

__all__ = ["Difference", "case_files", "replay"]

TURN_SECONDS = 300


def case_files(paths: Sequence[str | Path]) -> list[Path]:
    files = [file for path in map(Path, paths) for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    if not files:
        raise Fault("bad_case", "There are no cases. Make some with `perdure replay export`.")
    return files


def _read(file: Path) -> Case:
    try:
        case = decode(file.read_text("utf-8-sig"))
    except (OSError, UnicodeError, DecodeError) as error:
        raise Fault("bad_case", f"{file} cannot be read as a case: {error}") from None
    if not isinstance(case, dict) or case.get("format") != cases.FORMAT:
        raise Fault("bad_case", f"{file} is not a case from `perdure replay export`.")
    return cast(Case, case)


def replay(app: str | Path, *paths: str | Path) -> list[Difference]:
    """Where the app now decides differently from each case. `paths` are case files, or folders of them."""
    with loaded_in_program(app) as loaded:
        return _replay_all(loaded, paths)


def _replay_all(loaded: Loaded, paths: Sequence[str | Path]) -> list[Difference]:
    recording = Recording()
    read = [(file, _read(file)) for file in case_files(paths)]
    differences: list[Difference] = []
    for batch in _batches(read):
        with tempfile.TemporaryDirectory() as empty, serve(recording.stand_in_for(loaded, Path(empty))) as served:
            services = served.stack.services
            with (
                mock.patch.object(services, "models", recording),
                mock.patch.object(services.knowledge, "search", recording.search),
                mock.patch.object(services.memory, "recall", recording.recall),
            ):
                for file, case in batch:
                    differences += served.wait(_play(services, recording, file, case))
    return differences


def _batches(read: list[tuple[Path, Case]]) -> Iterator[list[tuple[Path, Case]]]:
    """Runs keep their ids, since outputs may hold them. So cases that share one need stores of their own."""
    while read:
        seen: set[str] = set()
        batch: list[tuple[Path, Case]] = []
        later: list[tuple[Path, Case]] = []
        for file, case in read:
            ids = {case["name"], *(run["id"] for run in every_run(case["runs"]))}
            (later if ids & seen else batch).append((file, case))
            seen |= ids
        read = later
        yield batch


async def _play(services: Services, recording: Recording, file: Path, case: Case) -> list[Difference]:
    db = services.db
    version = services.current
    thread = await db.write(threads.find_or_begin, case["tenant"], case["kind"], case["name"], case["user"])
    differences: list[Difference] = []
    for number, recorded in enumerate(case["runs"], 1):
        chatting = case["kind"] == "conversation"
        place = f"turn {number}" if chatting else recorded["flow"]
        flow = recorded["flow"] if not chatting or _was_addressed(recorded, version) else version.app.chat_target
        if flow is None or flow not in version.flows:
            return [Difference(file, f"{place} > flow", recorded["flow"], None)]
        if recorded["held"]:
            continue  # A person had the conversation, so the app decided nothing.
        recording.play(recorded)
        requester = Requester(
            locale=recorded["locale"],
            timezone=recorded.get("timezone"),
            attributes=recorded["attributes"],
            level=recorded["level"],
            by_end_user=recorded.get("by_end_user", False),
        )
        run = Run.new(recorded["id"], thread, flow, version.id, requester, recorded["input"], recorded["metadata"])
        run.created_at = float(recorded["created_at"])
        await db.write(lifecycle.accept, thread, run)
        now = await _see_through(services, recorded)
        differences += compare(file, place, recorded, now)
        await db.write(_leave, now)
    return differences


def _was_addressed(turn: RecordedRun, version: Version) -> bool:
    """Cases of the first release do not say. There, a turn counts as addressed if anyone may reach its flow by name."""
    if "addressed" in turn:
        return turn["addressed"]
    flow = version.flows.get(turn["flow"])
    busy = version.app.limits.busy
    return bool(flow and flow.public) or bool(busy and busy.chat == turn["flow"])


async def _see_through(services: Services, recorded: RecordedRun) -> RecordedRun:
    """Gives the run the recorded decisions and events, until it ends or waits for something that never came."""
    db = services.db
    async with asyncio.timeout(TURN_SECONDS):
        while True:
            await asyncio.sleep(0.02)
            now: RecordedRun = normalized(await db.read(lambda tx: cases.recorded(tx, runs.get(tx, recorded["id"]))))
            states = [run["status"] for run in every_run([now])]
            if "queued" in states or "running" in states:
                continue
            if not await db.write(_nudge, recorded, now):
                return now


def _nudge(tx: Tx, recorded: RecordedRun, now: RecordedRun) -> bool:
    """False if there is nothing more to give to the runs that wait."""
    before = {run["id"]: run for run in every_run([recorded])}
    waiting = [runs.get(tx, run["id"]) for run in every_run([now]) if run["status"] == "waiting"]
    for run in waiting:
        if any(wait.kind == "timer" for wait in waits.of_run(tx, run.id)):
            return True
        past = before.get(run.id)
        if past is None:
            continue
        if events := past["events"][len(external_events.of_run(tx, run.id)) :]:
            external_events.post(tx, run, new_id(), events[0]["name"], events[0]["data"])
            return True
        if any(_decide_as_before(tx, run, review, past["reviews"]) for review in reviews.of_run(tx, run.id)):
            return True
    were_cancelled = {id for id, run in before.items() if run["status"] == "cancelled"}
    cancelled = [run for run in waiting if run.id in were_cancelled and not run.halted]
    for run in cancelled:
        endings.request_cancel(tx, run)
    return bool(cancelled)


def _decide_as_before(tx: Tx, run: Run, review: Review, earlier: list[RecordedReview]) -> bool:
    """A review has the same id only if it asks the same, so no decision is applied to what no one saw."""
    past = next((past for past in earlier if past["id"] == review.id), None)
    if review.status != "open" or past is None or past["status"] in ("open", "cancelled"):
        return False
    with writing(tx, run) as journal:
        review.values = past["values"]
        review.decisions = msgspec.convert(past["decisions"], list[Decision])
        transitions.close(journal, review, past["status"])
    return True


def _leave(tx: Tx, now: RecordedRun) -> None:
    """A turn that is left waiting would hold up the next."""
    endings.request_cancel(tx, runs.get(tx, now["id"]))
