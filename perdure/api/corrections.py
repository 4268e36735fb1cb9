"""Marking a decision as wrong, and giving the right one."""

import time
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import Field

from perdure.api import learning
from perdure.api.auth import Inspector, may
from perdure.api.decisions import Kind, decisions_of
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.runs import find_run
from perdure.api.views import View
from perdure.api.wire import Body, Limit, Page, PathId, bounds_of, router, send, services_of
from perdure.engine.steps.context import RunContext
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.app import OUT_OF_SCOPE
from perdure.spec.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from perdure.spec.scalars import TOP_LEVEL, ExternalId
from perdure.spec.schemas import validate
from perdure.spec.values import Json
from perdure.store.memory import corrections
from perdure.store.memory.corrections import Correction, Status

routes = router("decisions")


class NewCorrection(Body):
    right: Any = Field(
        description="The intent, or null; the node or nodes of a route; or the output, whose fields may be left out."
    )
    comment: str | None = Field(None, max_length=2000)


class CorrectionView(View):
    id: str
    decision_id: str
    run_id: str
    kind: Kind
    subject: str
    user: str | None
    input: Any
    was: Any
    right: Any
    comment: str | None
    by: str
    status: Status
    proposal: str | None = Field(description="The run whose review would make a new version of it.")
    created_at: float


def _shown(correction: Correction) -> Json:
    renamed = {"decision_id": "decision", "user": "owner"}
    return {name: getattr(correction, renamed.get(name, name)) for name in CorrectionView.model_fields}


def _right(ctx: RunContext, decision: Json, given: Any) -> Any:
    """In the form of the decision's own output."""
    kind = decision["kind"]
    subject = decision["subject"]
    version = ctx.version
    if kind == "intent":
        if given not in (None, OUT_OF_SCOPE, *version.intents_of(subject)):
            raise Invalid([("", f"is no intent of {subject}. {suggest(given, version.intents_of(subject))}")])
        return None if given == OUT_OF_SCOPE else given
    if kind == "route":
        targets = given if isinstance(given, list) else [given]
        known = [c["to"] for c in decision["why"]["conditions"]]
        for target in (target for target in targets if target not in known):
            raise Invalid([("", f"no condition leads from {decision['node']} to {target!r}. {suggest(target, known)}")])
        return sorted(set(targets))
    was = decision["output"]
    right = was | given if isinstance(was, dict) and isinstance(given, dict) else given
    if kind == "tool":
        validate(version.tools[subject].returns, right)
    elif schema := version.app.roles[subject].output:
        return ctx.services.toolbox.conform(version, schema, right)
    elif isinstance(given, str) and given.strip():
        return {"content": given, "citations": []}
    else:
        raise Invalid([("", "must be the text that the role should have written")])
    return right


@routes.post("/decisions/{id}/correction", response_model=CorrectionView)
async def correct_decision(
    request: Request,
    id: PathId,
    body: NewCorrection,
    caller: Annotated[Caller, may(Action.CORRECT)],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Teaches later work, and changes nothing in this run. Giving what was decided confirms it."""
    services = services_of(request)
    run, _ = await find_run(request, id.partition(".")[0])
    decision = next((d for d in await decisions_of(services, run, caller.level) if d["id"] == id), None)
    if decision is None:
        raise NotFound("decision", id)
    if decision["hidden"]:
        raise Forbidden("level_too_low", "This decision is above this key's permission level.")
    policy.require_impartial(caller, run)
    if not decision["final"] or decision["kind"] == "review":
        raise Conflict(
            "not_correctable", "Only an intent, a route, or the output of a role or tool node can be corrected."
        )
    ctx = RunContext(services, run, await services.versions.get(run.version))
    try:
        correction = Correction(
            id=(await receipt(request, idempotency_key)).id,
            decision=id,
            run_id=run.id,
            **{name: decision[name] for name in ("kind", "subject", "input")},
            was=decision["output"],
            right=_right(ctx, decision, body.right),
            comment=body.comment,
            by=caller.name,
            tenant=run.tenant,
            owner=run.owner,
            created_at=time.time(),
        )
        await learning.learn_from(ctx, decision["node"], correction)
    except Invalid as error:
        raise error.under("right") from None
    return send(_shown(next(iter(await services.db.read(corrections.with_ids, [correction.id])), correction)))


@routes.get("/corrections", response_model=Page[CorrectionView])
async def list_corrections(
    request: Request,
    caller: Inspector,
    run_id: ExternalId | None = None,
    proposal: ExternalId | None = None,
    status: Status | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """Newest first. Below permission level 5, their values are left out."""
    filters = {"run_id": run_id, "proposal": proposal, "status": status}
    found, after = await services_of(request).db.read_bulk(
        corrections.listing, caller.tenant, filters, cursor, limit, *bounds_of(request, "corrections")
    )
    masked = {} if caller.level == TOP_LEVEL else dict.fromkeys(("input", "was", "right", "comment"))
    return send({"data": [_shown(correction) | masked for correction in found], "next": after})
