"""Taking on a turn or a run: admit it, store it, and hand it to Temporal."""

from collections.abc import Callable

from fastapi import Request
from opentelemetry.trace import SpanKind

from perdure.api.auth import Caller
from perdure.api.idempotency import id_of
from perdure.api.wire import courier_of, parts_of, services_of
from perdure.spec.errors import Unavailable
from perdure.store import lifecycle
from perdure.store.database import StoreDown
from perdure.store.lifecycle import Accepted, IfBusy
from perdure.store.runs import Run
from perdure.store.threads import Thread
from perdure.store.transaction import Tx
from perdure.telemetry import logs, tracing


async def admit(request: Request, user: str | None, key: str | None) -> None:
    await parts_of(request).admission.admit(request.state.caller.tenant, user, key and id_of(request, key))


async def take_on(
    request: Request, flow: str, make: Callable[[Tx], tuple[Thread, Run]], if_busy: IfBusy = "queue"
) -> Accepted:
    caller: Caller = request.state.caller
    with tracing.operation("invoke_workflow", flow, {"workflow.name": flow}, SpanKind.PRODUCER) as span:
        traceparent = tracing.traceparent()

        def accept(tx: Tx) -> Accepted:
            thread, run = make(tx)
            run.level, run.traceparent = caller.level, traceparent
            return parts_of(request).admission.charge(tx, lifecycle.accept(tx, thread, run, if_busy))

        accepted = await services_of(request).db.write(accept)
        run = accepted.run
        logs.subject.set({"tenant": run.tenant, "conversation_id": run.conversation, "run_id": run.id})
        span.set_attributes({"gen_ai.conversation.id": run.conversation} if run.conversation else {})
        await _hand_over(request, accepted)
    return accepted


async def _hand_over(request: Request, accepted: Accepted) -> None:
    """Waits for Temporal to take the run. If it cannot, the run is withdrawn, so that a resend is no duplicate."""
    if accepted.entry is None or await courier_of(request).deliver(accepted.entry):
        return
    try:
        withdrawn = await services_of(request).db.write(lifecycle.withdraw, accepted)
    except StoreDown:
        return  # It stays accepted, and the sweeper delivers it.
    if withdrawn or accepted.resent:
        raise Unavailable(
            "temporal_unavailable", "Temporal cannot be reached, so this was not accepted. Send it again."
        )
