"""Beginning a run, reporting that it waits, and ending it."""

from perdure.activities import ask, undo
from perdure.activities.conclusion import conclude
from perdure.activities.context import RunContext
from perdure.memory import entities
from perdure.runtime.services import Services
from perdure.spec.errors import Fault, NotFound
from perdure.spec.flows import INPUT
from perdure.spec.messages import text_of
from perdure.spec.routing import fire
from perdure.spec.steps import Closed, CloseRequest, Opened, OpenRequest, StepResult, WaitReport
from perdure.spec.values import Json, dumps, preview
from perdure.store import endings, lifecycle, notes, runs, steps
from perdure.store.endings import Ending
from perdure.store.runs import Run
from perdure.store.transaction import Tx
from perdure.telemetry.metrics import RUNS
from perdure.telemetry.redaction import redact


async def open_run(services: Services, request: OpenRequest) -> Opened:
    return await _open(services, request, may_read=False)


async def read_answer(services: Services, request: OpenRequest) -> Opened:
    """The same, as a regular activity, since reading an answer may take a model call."""
    return await _open(services, request, may_read=True)


async def _open(services: Services, request: OpenRequest, may_read: bool) -> Opened:
    try:
        thread, run = await services.db.write(lifecycle.begin_next, request.thread, request.execution)
    except NotFound:  # Temporal took the signal of its first message too late.
        return Opened(note="withdrawn")
    if run is None:
        return Opened(note="no message is waiting")
    if thread.form and thread.form["until"] > run.created_at and run.form is None and not (run.halted or run.retries):
        if not may_read:
            return Opened(run.id, run.number, unread=True)
        await ask.read_answer(services, run, thread.form)
        run = await services.db.read(runs.get, run.id)
    ctx = RunContext(services, run, await services.versions.get(run.version))
    declared = ctx.version.app.entities if run.conversation else {}
    if declared and (found := entities.by_pattern(declared, ctx.entities, text_of(run.input), run.number)):
        await services.db.write(notes.learn, run, found)
    note = _note(dumps(run.input) if run.conversation is None else text_of(run.input))
    opened = Opened(run.id, run.number, note, _fields(run.metadata), stopped=run.halted)
    if request.plan_id != ctx.version.plan_id(run.flow):
        opened.plan = ctx.version.plan(run.flow, discreet=services.settings.encryption_key is not None)
    try:
        opened.fired = fire(ctx.flow, INPUT, "ok", await ctx.scope((), ()))
    except Fault as fault:
        await services.db.write(endings.finish, run, Ending("failed", error={**fault.as_dict(), "node": INPUT}))
        opened.stopped = True
    return opened


async def report_wait(services: Services, report: WaitReport) -> StepResult:
    await services.db.write(lifecycle.report_wait, report.run, report.signals)
    return StepResult()


async def close_run(services: Services, request: CloseRequest) -> Closed:
    run, outline = await services.db.read(lambda tx: (runs.get(tx, request.run), steps.outline(tx, request.run)))
    if run.status == "queued":  # It closed before a crash, and has been retried since.
        return Closed(run.status, more=True)
    ctx = RunContext(services, run, await services.versions.get(run.version))
    ending = await conclude(ctx, outline, request.failed_node)

    def close(tx: Tx) -> Closed:
        if ending.status != "completed" and run.ended_at is None:
            endings.begin_unwinding(tx, run, ending.error)
            if step := undo.next_step(tx, run):
                return Closed(run.status, "undoing first", first=step)
        endings.finish(tx, run, ending)
        if run.conversation and any(entity.pattern is None for entity in ctx.version.app.entities.values()):
            notes.ask_for(tx, run)
        return Closed(run.status, _gist(run), runs.first_open(tx, run.thread_id) is not None)

    closed = await services.db.write(close)
    if run.ended_at is not None:
        RUNS.labels(run.flow, run.status).observe(run.ended_at - run.created_at)
    return closed


def _note(text: str) -> str:
    return preview(redact(text[:1000]))


def _fields(metadata: Json) -> Json:
    return metadata if redact(text := dumps(metadata)) == text else {"withheld": "It seems to hold a secret."}


def _gist(run: Run) -> str:
    return _note(run.error["message"] if run.error else run.reply["content"] if run.reply else "")
