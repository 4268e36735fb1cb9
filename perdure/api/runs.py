"""Runs: start a flow, read it, and cancel it. A conversation's turn can be read here too, by its id."""

import asyncio
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import Field

from perdure.api import following, intake
from perdure.api.auth import Chatter, Reader
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import Error, Turn, View
from perdure.api.wire import (
    Body,
    Limit,
    Locale,
    Page,
    PathId,
    SmallObject,
    bounds_of,
    courier_of,
    reached,
    router,
    send,
    services_of,
)
from perdure.engine import projection
from perdure.engine.runs import endings, waits
from perdure.engine.runs.lifecycle import Accepted
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec import clearance
from perdure.spec.data import replies
from perdure.spec.data.replies import Status
from perdure.spec.data.steps import node_of
from perdure.spec.errors import Forbidden, Invalid, NotFound, suggest
from perdure.spec.nodes import AskNode
from perdure.spec.scalars import TOP_LEVEL, ExternalId
from perdure.spec.schemas import fields_of
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.database import StoreDown
from perdure.store.transaction import Tx
from perdure.store.work import history, runs, steps, threads
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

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
    number: int = Field(description="Its place among its conversation's turns.")
    user: str | None
    paused: bool
    parent_id: str | None
    output: Any
    created_at: float
    ended_at: float | None


class StepView(View):
    node: str
    status: Literal["completed", "failed", "rejected", "waiting", "skipped"]
    output: Any
    error: Error | None
    duration_ms: float | None
    waits_for: waits.Kind | None = None
    runs: list[str] = []
    hidden: bool = Field(False, description="It is above the reader's level, so only granted fields are shown.")


class PlanView(View):
    node: str
    role: str
    steps: list[dict[Literal["text", "status"], str]]


class RunDetail(RunSummary):
    plans: list[PlanView] = []
    steps: list[StepView]
    temporal_url: str | None


def summary_of(caller: Caller, run: Run) -> Json:
    times = {
        "created_at": run.created_at,
        "ended_at": run.progress.ended_at,
        "paused": run.progress.paused,
        "parent_id": run.parent_id,
    }
    turn = projection.turn(caller.audience, run.as_turn())
    return dict(turn) | {"flow": run.flow, "number": run.number, "user": run.owner, "output": run.result.output} | times


def _step(
    node: str, status: str, output: Any = None, error: replies.ErrorInfo | None = None, seconds: float | None = None
) -> Json:
    duration = None if seconds is None else round(seconds * 1000, 1)
    return {"node": node, "status": status, "output": output, "error": error, "duration_ms": duration}


def _visible(version: Version, run: Run, node: str, caller: Caller) -> set[str] | None:
    """The fields of a node's output that the caller may read. None means all."""
    if caller.level == TOP_LEVEL:
        return None
    return clearance.granted(version, version.roles_behind(run.flow, node), caller.level)


async def detail_of(request: Request, caller: Caller, thread: Thread, run_id: str) -> Json:
    services = services_of(request)
    run, ends, parked, below = await services.db.read_bulk(
        lambda tx: (
            runs.get(tx, run_id),
            steps.node_ends(tx, run_id),
            waits.of_run(tx, run_id),
            runs.children(tx, run_id),
        )
    )
    listed: dict[str, Json] = {}
    version = await services.versions.get(run.version)
    for end in ends:
        status = {"ok": "completed", "asked": "waiting", "error": "failed", "rejected": "rejected"}[end.outcome]
        failed = end.outcome == "error"
        output, error = (None, projection.error(caller.audience, end.output["error"])) if failed else (end.output, None)
        # Drafts, passages and reviewers' comments are not for the end user's eyes.
        fields = set[str]() if caller.owner else _visible(version, run, end.node, caller)
        values = (output, error) if fields is None else (clearance.only(output, fields), None)
        seconds = end.created_at - end.started_at if end.started_at else None
        listed[end.node] = _step(end.node, status, *values, seconds) | {"hidden": fields is not None}
    if run.progress.status == "completed" and all(end.outcome != "asked" for end in ends):
        nodes = version.flows[run.flow].nodes
        listed |= {name: _step(name, "skipped") for name in nodes if name not in listed}
    elif not run.has_ended:
        kinds = {node_of(wait.key): wait.kind for wait in parked}
        listed |= {n: _step(n, "waiting") | {"waits_for": kind} for n, kind in kinds.items() if n and n not in listed}
    for child in below:
        if step := listed.get(node_of(str(child.parent_key))):
            step.setdefault("runs", []).append(child.id)
    # A sub-flow's output is a step's output, and no more open than that.
    inner = clearance.granted(version, version.roles_within(run.flow), caller.level) if run.parent_id else None
    if inner is not None:
        run.result.output = clearance.only(run.result.output, inner)
        run.result.reply = None
    plans = []
    for key, plan in (run.context.plans or {}).items():
        node, role = key.split("/")
        if version.level_of(role) <= caller.level:
            plans.append({"node": node, "role": role, "steps": plan})
    return summary_of(caller, run) | {
        "plans": plans,
        "steps": list(listed.values()),
        "temporal_url": None if caller.owner else courier_of(request).url_of(thread),
    }


async def find_run(request: Request, run_id: str) -> tuple[Run, Thread]:
    db = services_of(request).db
    run = await reached(request, await db.read(runs.find, run_id), "run", run_id)
    return run, await db.read(threads.get, run.thread_id)


async def accept_run(request: Request, body: NewRun, key: str | None, *sameness: str) -> Accepted:
    caller: Caller = request.state.caller
    services = services_of(request)
    user = caller.acting_for(body.user)
    await intake.admit(request, user, key)
    noted = await receipt(request, key, *sameness)
    version = await services.releases.version_for(caller.tenant, noted.id)
    open_to_all = [name for name, flow in version.flows.items() if flow.public]
    allowed = (
        [*version.app.flows, *version.app.roles] if policy.permits(caller, Action.ADDRESS_PRIVATE) else open_to_all
    )
    if body.flow not in version.app.flows | version.app.roles:
        raise Invalid([("flow", f"there is no flow {body.flow!r}. {suggest(body.flow, allowed)}")])
    if body.flow not in allowed:
        raise Forbidden("flow_not_public", f"Flow {body.flow!r} is not `public: true`, so it needs an admin key.")
    if any(isinstance(node, AskNode) for node in version.flows[body.flow].nodes.values()):
        raise Invalid([("flow", f"flow {body.flow!r} asks questions, so it can only run in a conversation")])
    given = body.input
    schema = version.flows[body.flow].input
    try:
        given = services.toolbox.conform(version, schema, given) if schema else given
    except Invalid as error:
        raise error.under("input") from None
    attached = []
    for name, field in fields_of(version.schema_of(schema) if schema else {}).items():
        if field.get("format") == "file" and given.get(name) is not None:
            try:
                attached.append(
                    await services.files.usable_by(caller.tenant, user, given[name], caller.owner is not None)
                )
            except NotFound as missing:
                raise Invalid([(f"input.{name}", missing.message)]) from None

    def make(tx: Tx) -> tuple[Thread, Run]:
        thread = threads.find_or_begin(tx, caller.tenant, "flow", f"{body.flow}:{noted.id}", user)
        run = Run.new(noted.id, thread, body.flow, version.id, caller.as_requester(body.locale), given, body.metadata)
        intake.attach(tx, services, version, thread, run.id, attached)
        return thread, run

    return await intake.take_on(request, body.flow, make)


@routes.post("/runs", response_model=RunDetail, responses={202: {"model": RunDetail, "description": "Started."}})
async def start_run(
    request: Request, body: NewRun, caller: Chatter, idempotency_key: IdempotencyKey = None, wait: bool = False
) -> Response:
    """Starts a flow. With `wait`, returns once it ends or waits."""
    accepted = await accept_run(request, body, idempotency_key)
    delay = (await following.at_rest(request, accepted))["error"] if wait else None
    try:
        detail = await detail_of(request, caller, accepted.thread, accepted.run.id)
    except StoreDown:  # It was accepted all the same.
        detail = summary_of(caller, accepted.run) | {"steps": [], "temporal_url": None}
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
    found, after = await services_of(request).db.read_bulk(
        runs.listing, caller.tenant, filters, cursor, limit, *bounds_of(request, "runs")
    )
    return send({"data": [summary_of(caller, run) for run in found], "next": after})


@routes.get("/runs/{id}", response_model=RunDetail)
async def get_run(request: Request, id: PathId, caller: Reader) -> Response:
    run, thread = await find_run(request, id)
    if not run.has_ended:
        db = services_of(request).db
        below = [child for child in await db.read_bulk(runs.children, id) if child.progress.ended_at is None]
        watched = [thread, *[await db.read(threads.get, child.thread_id) for child in below]]
        await asyncio.gather(*map(courier_of(request).observe, watched))
    return send(await detail_of(request, caller, thread, id))


@routes.post("/runs/{id}/cancel", response_model=RunDetail)
async def cancel_run(request: Request, id: PathId, caller: Chatter, idempotency_key: IdempotencyKey = None) -> Response:
    """Stops the run. One that has ended is returned unchanged."""
    _, thread = await find_run(request, id)
    await cancel_open_run(request, thread, idempotency_key, id)
    return send(await detail_of(request, caller, thread, id))


async def cancel_open_run(request: Request, thread: Thread, key: str | None, run_id: str | None = None) -> replies.Turn:
    """Cancels the named run, or else the thread's first open one, and waits briefly for it to end."""
    db = services_of(request).db
    noted = await receipt(request, key)

    def cancel(tx: Tx) -> Accepted:
        threads.lock(tx, thread.id)
        ahead = runs.first_open(tx, thread.id)
        # Going by when the request was first seen, a repeat of it cannot stop a later turn.
        run = runs.get(tx, run_id) if run_id else runs.current_at(tx, thread.id, noted.first_seen)
        endings.request_cancel(tx, run)
        return Accepted(thread, run, history.last_event(tx, thread.id), bool(ahead and ahead.id != run.id))

    return await following.at_rest(request, await db.write(cancel), CANCEL_PATIENCE)
