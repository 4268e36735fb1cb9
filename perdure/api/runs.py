"""Runs: start a flow, read it, and cancel it. A conversation's turn can be read here too, by its id."""

from typing import Any, Literal

from fastapi import Request, Response

from perdure.api import following
from perdure.api.auth import Caller, Chatter, IdempotencyKey, Reader, receipt
from perdure.api.views import Error, Status, Turn, View
from perdure.api.wire import Body, Limit, Locale, Page, PathId, SmallObject, courier_of, router, send, services_of
from perdure.spec.errors import Forbidden, Invalid, NotFound, suggest
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store import journal, lifecycle, reviews, runs, steps, threads
from perdure.store.lifecycle import Accepted
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx

routes = router("runs")

CANCEL_PATIENCE = 5


class NewRun(Body):
    flow: str
    input: Any = {}
    user: ExternalId | None = None
    locale: Locale = "en"
    metadata: SmallObject = {}


class RunSummary(Turn):
    flow: str
    user: str | None
    output: Any
    created_at: float
    ended_at: float | None


class StepView(View):
    node: str
    status: Literal["completed", "failed", "rejected", "waiting", "skipped"]
    output: Any
    error: Error | None
    duration_ms: float | None


class RunDetail(RunSummary):
    steps: list[StepView]
    temporal_url: str | None


def _summary(run: Run) -> Json:
    times = {"created_at": run.created_at, "ended_at": run.ended_at}
    return run.public() | {"flow": run.flow, "user": run.owner, "output": run.output} | times


def _step(node: str, status: str, output: Any = None, error: Json | None = None, seconds: float | None = None) -> Json:
    duration = None if seconds is None else round(seconds * 1000, 1)
    return {"node": node, "status": status, "output": output, "error": error, "duration_ms": duration}


async def _detail(request: Request, caller: Caller, thread: Thread, run_id: str) -> Json:
    services = services_of(request)
    run, ends, asked = await services.db.read_bulk(
        lambda tx: (runs.get(tx, run_id), steps.node_ends(tx, run_id), reviews.of_run(tx, run_id))
    )
    listed = {}
    for end in ends:
        status = {"ok": "completed", "error": "failed", "rejected": "rejected"}[end.outcome]
        output, error = (None, end.output["error"]) if end.outcome == "error" else (end.output, None)
        # Drafts, passages and reviewers' comments are not for the end user's eyes.
        values = (None, None) if caller.owner else (output, error)
        listed[end.node] = _step(end.node, status, *values, end.created_at - end.started_at)
    if run.status == "completed":
        nodes = (await services.versions.get(run.version)).flows[run.flow].nodes
        listed |= {name: _step(name, "skipped") for name in nodes if name not in listed}
    elif run.ended_at is None:
        listed |= {review.node: _step(review.node, "waiting") for review in asked if review.status == "open"}
    return _summary(run) | {"steps": list(listed.values()), "temporal_url": courier_of(request).url_of(thread)}


async def _find(request: Request, caller: Caller, run_id: str) -> tuple[Run, Thread]:
    db = services_of(request).db
    run = await db.read(runs.find, run_id)
    if run is None or not caller.sees(run):
        raise NotFound("run", run_id)
    return run, await db.read(threads.get, run.thread_id)


@routes.post("/runs", response_model=RunDetail, responses={202: {"model": RunDetail, "description": "Started."}})
async def start_run(
    request: Request, body: NewRun, caller: Chatter, idempotency_key: IdempotencyKey = None, wait: bool = False
) -> Response:
    """Starts a flow. With `wait`, returns once it ends or waits."""
    services, user = services_of(request), caller.acting_for(body.user)
    version = services.current
    open_to_all = [name for name, flow in version.app.flows.items() if flow.public]
    allowed = list(version.flows) if caller.may("admin") else open_to_all
    if body.flow not in version.flows:
        raise Invalid([("flow", f"there is no flow {body.flow!r}. {suggest(body.flow, allowed)}")])
    if body.flow not in allowed:
        raise Forbidden("flow_not_public", f"Flow {body.flow!r} is not `public: true`, so it needs an admin key.")
    given, schema = body.input, version.flows[body.flow].input
    try:
        given = services.conform(version, schema, given) if schema else given
    except Invalid as error:
        raise error.under("input") from None
    noted = await receipt(request, idempotency_key)

    def accept(tx: Tx) -> Accepted:
        thread = threads.find_or_begin(tx, caller.tenant, "flow", f"{body.flow}:{noted.id}", user)
        run = Run.new(noted.id, thread, body.flow, version.id, body.locale, caller.attributes, given, body.metadata)
        return lifecycle.accept(tx, thread, run)

    accepted = await services.db.write(accept)
    await following.hand_over(request, accepted)
    delay = (await following.at_rest(request, accepted))["error"] if wait else None
    detail = await _detail(request, caller, accepted.thread, noted.id)
    at_rest = wait and detail["status"] not in ("queued", "running")
    return send(detail | {"error": detail["error"] or delay}, 200 if at_rest else 202)


@routes.get("/runs", response_model=Page[RunSummary])
async def list_runs(
    request: Request,
    caller: Reader,
    flow: ExternalId | None = None,
    status: Status | None = None,
    user: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """Runs that were started on their own, newest first."""
    filters = {"flow": flow, "status": status, "owner": caller.acting_for(user)}
    found, after = await services_of(request).db.read_bulk(runs.listing, caller.tenant, filters, cursor, limit)
    return send({"data": [_summary(run) for run in found], "next": after})


@routes.get("/runs/{id}", response_model=RunDetail)
async def get_run(request: Request, id: PathId, caller: Reader) -> Response:
    run, thread = await _find(request, caller, id)
    if run.ended_at is None:
        await courier_of(request).observe(thread)
    return send(await _detail(request, caller, thread, id))


@routes.post("/runs/{id}/cancel", response_model=RunDetail)
async def cancel_run(request: Request, id: PathId, caller: Chatter, idempotency_key: IdempotencyKey = None) -> Response:
    """Stops the run. One that has ended is returned unchanged."""
    _, thread = await _find(request, caller, id)
    await cancel_open_run(request, thread, idempotency_key, id)
    return send(await _detail(request, caller, thread, id))


async def cancel_open_run(request: Request, thread: Thread, key: str | None, run_id: str | None = None) -> Json:
    """Cancels the named run, or else the thread's first open one, and waits briefly for it to end."""
    db, noted = services_of(request).db, await receipt(request, key)

    def cancel(tx: Tx) -> Accepted:
        threads.lock(tx, thread.id)
        ahead = runs.first_open(tx, thread.id)
        # Going by when the request was first seen, a repeat of it cannot stop a later turn.
        run = runs.get(tx, run_id) if run_id else runs.current_at(tx, thread.id, noted.first_seen)
        lifecycle.request_cancel(tx, thread, run)
        return Accepted(thread, run, None, journal.last_event(tx, thread.id), bool(ahead and ahead.id != run.id))

    return await following.at_rest(request, await db.write(cancel), CANCEL_PATIENCE)
