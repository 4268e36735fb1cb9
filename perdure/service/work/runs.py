"""Runs: start a flow, read it, and cancel it. A conversation's turn can be read here too, by its id."""

import asyncio
from typing import Any

from perdure.engine.runs import endings
from perdure.engine.runs.lifecycle import Accepted
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import receipt
from perdure.service.inputs import Body, Locale, SmallObject
from perdure.service.work import streams, submission
from perdure.service.work.run_views import detail_of, summary_of
from perdure.spec.clock import TimeZone
from perdure.spec.data.replies import Page, Status, Turn
from perdure.spec.data.replies.runs import RunDetail, RunSummary
from perdure.spec.errors import Forbidden, Invalid, NotFound, suggest
from perdure.spec.nodes import AskNode
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import fields_of
from perdure.spec.version import Version
from perdure.store.database import StoreDown
from perdure.store.transaction import Tx
from perdure.store.work import history, runs, threads
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

CANCEL_PATIENCE = 5


class NewRun(Body):
    flow: str
    input: Any = {}
    user: ExternalId | None = None
    locale: Locale = "en"
    timezone: TimeZone | None = None
    metadata: SmallObject = {}


async def find_run(call: AllowedCall, run_id: str) -> tuple[Run, Thread]:
    db = call.db
    run = await call.reach(await db.read(runs.find, run_id), "run", run_id)
    return run, await db.read(threads.get, run.thread_id)


@requires(Action.CONVERSE)
async def accept_run(call: AllowedCall, body: NewRun, key: str | None, *sameness: str) -> Accepted:
    caller = call.caller
    services = call.services
    user = caller.acting_for(body.user)
    await submission.admit(call, user, key)
    noted = await receipt(call, key, *sameness)
    version = await services.releases.version_for(caller.tenant, noted.id)
    _check_startable(version, caller, body.flow)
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
        requester = caller.as_requester(body.locale, body.timezone)
        run = Run.new(noted.id, thread, body.flow, version.id, requester, given, body.metadata)
        submission.attach(tx, services, version, thread, run.id, attached)
        return thread, run

    return await submission.submit(call, body.flow, make)


def _check_startable(version: Version, caller: Caller, name: str) -> None:
    if policy.permits(caller, Action.ADDRESS_PRIVATE):
        allowed = [*version.app.flows, *version.app.roles]
    else:
        allowed = [each for each, flow in version.flows.items() if flow.public]
    if name not in version.app.flows | version.app.roles:
        raise Invalid([("flow", f"there is no flow {name!r}. {suggest(name, allowed)}")])
    if name not in allowed:
        raise Forbidden("flow_not_public", f"Flow {name!r} is not `public: true`, so it needs an admin key.")
    if any(isinstance(node, AskNode) for node in version.flows[name].nodes.values()):
        raise Invalid([("flow", f"flow {name!r} asks questions, so it can only run in a conversation")])


@requires(Action.CONVERSE)
async def start_run(call: AllowedCall, body: NewRun, idempotency_key: str | None, wait: bool) -> RunDetail:
    accepted = await accept_run(call, body, idempotency_key)
    delay = (await streams.at_rest(call, accepted))["error"] if wait else None
    try:
        detail = await detail_of(call, accepted.thread, accepted.run.id)
    except StoreDown:  # It was accepted all the same.
        detail = {**await summary_of(call, accepted.run), "plans": [], "steps": [], "temporal_url": None}
    detail["error"] = detail["error"] or delay
    return detail


@requires(Action.READ_WORK)
async def list_runs(
    call: AllowedCall,
    flow: str | None = None,
    status: Status | None = None,
    user: str | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page[RunSummary]:
    filters = {"flow": flow, "status": status, "owner": call.caller.acting_for(user)}
    found, after = await call.db.read_bulk(
        runs.listing, call.caller.tenant, filters, cursor, limit, *call.bounds("runs")
    )
    return {"data": [await summary_of(call, run) for run in found], "next": after}


@requires(Action.READ_WORK)
async def get_run(call: AllowedCall, id: str) -> RunDetail:
    run, thread = await find_run(call, id)
    if not run.has_ended:
        db = call.db
        below = [child for child in await db.read_bulk(runs.children, id) if child.progress.ended_at is None]
        watched = [thread, *[await db.read(threads.get, child.thread_id) for child in below]]
        await asyncio.gather(*map(call.process.temporal.observe, watched))
    return await detail_of(call, thread, id)


@requires(Action.CONVERSE)
async def cancel_run(call: AllowedCall, id: str, idempotency_key: str | None = None) -> RunDetail:
    _, thread = await find_run(call, id)
    await cancel_open_run(call, thread, idempotency_key, id)
    return await detail_of(call, thread, id)


async def cancel_open_run(call: AllowedCall, thread: Thread, key: str | None, run_id: str | None = None) -> Turn:
    """Cancels the named run, or else the thread's current one, and waits briefly for it to end."""
    db = call.db
    noted = await receipt(call, key)

    def cancel(tx: Tx) -> Accepted:
        threads.lock(tx, thread.id)
        ahead = runs.first_open(tx, thread.id)
        # Going by when the request was first seen, a repeat of it cannot stop a later turn.
        run = runs.get(tx, run_id) if run_id else runs.current_at(tx, thread.id, noted.first_seen)
        endings.request_cancel(tx, run)
        is_in_line = ahead is not None and ahead.id != run.id and not run.progress.execution
        return Accepted(thread, run, history.last_event(tx, thread.id), is_in_line)

    return await streams.at_rest(call, await db.write(cancel), CANCEL_PATIENCE)
